"""Every requirement of a run has a fault, and catches it. Faults that don't hide each other share a rehearsal."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import audioref_conformance as ac
from audioref_conformance.cli import main
from audioref_conformance.kinds import run

SCRIPT = Path(run.__file__).with_name("script.py")
CATCHES = {fault.name: fault.catches for fault in ac.run.faults}
# Each fault, with words that its finding must have.
GROUPS = {
    "loop": {
        "every_rank_saves": "ranks 0 and 1 both write {out}/last.pt",
        "never_cleared": "nothing clears those of `codec`",
        "clips_scaled": "still scaled by 1,024",
        "validation_trains": "changes `codec.encoder.2` (mean",
        "one_shard": "made at script.py:",
        "order_frozen": "Call set_epoch",
        "ranks_seeded_alike": "from the noise at script.py:",
        "average_not_restored": "the average that the script keeps of `codec.",
        "scaler_not_restored": "the GradScaler is not restored",
        "schedule_not_restored": "has a rate of 0.0004, and had 0.0024",
        "graphs_kept": "are still in memory",
        "commitment_detached": "a term to the loss that has no gradient",
        "average_moves_twice": "the average of `codec`",
        "norm_sees_batch": "at fault is `codec.encoder.1` (BatchNorm1d",
    },
    "parts": {
        "wrapper_bypassed": "different weights in `codec` (",
        "buffer_on_each_rank": "`codec.encoder.2` (mean",
        "critic_not_cleared": "left in `critic`",
        "schedule_idle": "LambdaLR made at script.py:",
        "left_in_evaluation": "nothing calls train() again",
        "generator_made_once": "the generator Crops.generator",
        "optimizer_not_restored": "exp_avg, exp_avg_sq and step are not restored",
        "critic_not_restored": "`critic` (32 parameters",
        "epoch_repeated": "repeats epoch 1",
        "commitment_dropped": "the loss that `codec` returns as its output 2",
        "mean_on_each_rank": "for each of the ranks by itself",
        "codebook_moves_twice": "`codec.encoder.2` (Centre",
        "norm_sees_padding": "at fault is `codec.encoder.1` (GroupNorm",
        "divides_by_level": "The first NaN is made by div at script.py:",
        "rates_mixed": "at 16,000 Hz",
        "splits_overlap": ".wav, and so does training",
    },
    "hang": {
        "one_rank_waits": "rank 0 calls barrier at script.py:",
        "critic_in_no_optimizer": "`critic` (32 parameters, made at script.py:",
        "uneven_ranks": "rank 0 yields 12 batches in epoch 0, rank 1 yields 8",
    },
    "nan": {"weight_becomes_nan": "after update 10 there is a NaN or an infinity in `codec.decoder.bias`"},
}


def test_every_requirement_has_a_fault_that_is_tried():
    assert {id_ for ids in CATCHES.values() for id_ in ids} == set(ac.run.requirements)
    assert sorted(name for group in GROUPS.values() for name in group) == sorted(CATCHES)


@pytest.mark.parametrize("group", GROUPS)
def test_faults_are_named_and_nothing_else_fails(group, monkeypatch):
    monkeypatch.chdir(SCRIPT.parent)
    flags = {"steps": 12, "only": "run.finite"} if group == "nan" else {}
    report = ac.rehearse([sys.executable, SCRIPT.name, "{out}", *GROUPS[group]], **flags)
    expected = {id_: words for name, words in GROUPS[group].items() for id_ in CATCHES[name]}
    # One generator for all ranks, and a norm over the whole batch, break a second rule each.
    also = {"parts": {"run.distinct_ranks"}, "loop": {"run.ignores_padding"}}.get(group, set())
    assert {result.id for result in report if result.status in ("fail", "error")} == {*expected, *also}
    for id_, words in expected.items():
        assert words in report[id_].message


def test_the_sound_script_passes_and_is_reported_in_every_form(capsys):
    Path("known.toml").write_text('schema = 1\n[[known]]\nsubject = "script.py"\nid = "run.modes"\nreason = "Old."\n')
    outputs = ["--json", "run.json", "--junit", "run.xml", "--html", "run.html", "--known", "known.toml"]
    assert main(["rehearse", "--strict", *outputs, "--", sys.executable, str(SCRIPT), "{out}", "<b>"]) == 0

    (subject,) = json.loads(Path("run.json").read_text())["subjects"]
    assert (subject["name"], subject["kind"]) == ("script.py", "run")
    assert [result["id"] for result in subject["results"] if result["status"] != "pass"] == ["run.distinct_workers"]
    first, _, resumed, _ = subject["seen"]["timeline"]
    assert (first["steps"], first["epochs"], first["saves"]) == (list(range(1, 13)), [0, 5, 10], [5, 10])
    assert (resumed["restarts"], resumed["steps"]) == ([10], [11, 12])
    assert len(ElementTree.parse("run.xml").findall(".//testcase")) == len(ac.run.requirements)
    page = Path("run.html").read_text()
    assert "rank 1, resumed" in page
    assert "&lt;b&gt;" in page
    printed = capsys.readouterr()
    assert "2 ranks on 2 simulated GPUs, and showed 12 updates, 3 epochs" in printed.out
    assert "XPASS run.modes" in printed.out
    assert "first launch: waiting for" in printed.err
    assert main(["report", "run.json", "--html", "again.html"]) == 0
    assert "rank 1, resumed" in Path("again.html").read_text()

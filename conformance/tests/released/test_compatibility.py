"""What each release promised still holds. tools/record_release.py wrote the folders beside this file."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import audioref
from audioref_conformance.cli import main

RECORDER = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "record_release.py"))
RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))

# Defaults that gave wrong results, and what they are now. The changelog gives the upgrade step for each.
MENDED_DEFAULTS = {"resampler='fft'": "resampler='soxr'", "method='fft'": "method='soxr'"}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def now():
    return RECORDER["surface"]()


@pytest.fixture
def then(release):
    return json.loads((release / "surface.json").read_text(encoding="utf-8"))


def test_every_call_still_binds_the_same_way(then, now):
    for name, old in then["signatures"].items():
        old = [p.replace(p.lstrip("*"), MENDED_DEFAULTS.get(p.lstrip("*"), p.lstrip("*"))) for p in old]
        # A default may become None, so that "left out" can be told from it. The parts' own tests hold what that does.
        was = {f"{parameter.partition('=')[0]}=None": parameter for parameter in old}
        new = [was.get(parameter, parameter) for parameter in now["signatures"][name]]
        positional = [parameter for parameter in old if not parameter.startswith("*")]
        assert new[: len(positional)] == positional, name
        assert {p.lstrip("*") for p in old} <= {p.lstrip("*") for p in new}, name
        assert all("=" in parameter for parameter in set(new) - set(old)), name


def test_every_flag_still_exists(then, now):
    for command, flags in then["flags"].items():
        assert set(flags) <= set(now["flags"][command])


def test_every_kind_keeps_its_arguments_requirements_and_traits(then, now):
    for name, old in then["kinds"].items():
        new = now["kinds"][name]
        assert new["arguments"] == old["arguments"]
        assert set(old["requirements"]) <= set(new["requirements"])
        for trait, (default, *choices) in old["traits"].items():
            assert new["traits"][trait][0] == default or default == "required", f"{name}: {trait}"
            assert set(choices) <= set(new["traits"][trait][1:]), f"{name}: {trait}"
        assert all(new["traits"][trait][0] != "required" for trait in new["traits"].keys() - old["traits"].keys())


@pytest.mark.parametrize("name", RECORDER["STATEFUL"])
def test_saved_state_goes_on_as_it_did(name, release):
    build, use = RECORDER["STATEFUL"][name]
    saved, owner = torch.load(release / f"{name}.pt", weights_only=True), build()
    owner.load_state_dict(saved["state"])
    torch.testing.assert_close(use(owner), saved["then"])


def test_a_store_opens_whole(release):
    store = audioref.IndexedDataset(release / "store")
    np.testing.assert_equal([store[position] for position in range(len(store))], RECORDER["store_items"]())


def test_a_known_failures_file_gives_the_same_results_with_every_field(release, tmp_path):
    chosen = ["--subject", "PadsPastTheEnd", "--only", "sampler.in_range", "--only", "sampler.e*"]
    files = ["--known", str(release / "known.toml"), "--json", str(tmp_path / "results.json")]
    assert main(["check", "faults:sampler", *chosen, *files]) == 0
    old, new = (json.loads((folder / "results.json").read_text(encoding="utf-8")) for folder in (release, tmp_path))
    assert new["schema"] == old["schema"]
    assert old["environment"].keys() <= new["environment"].keys()
    assert old["summary"].keys() <= new["summary"].keys()
    assert old["subjects"][0].keys() <= new["subjects"][0].keys()
    results = {result["id"]: result for result in new["subjects"][0]["results"]}
    for result in old["subjects"][0]["results"]:
        assert result.keys() <= results[result["id"]].keys()
        assert results[result["id"]]["status"] == result["status"]


def test_saved_results_still_make_a_report(release, capsys):
    assert main(["report", str(release / "results.json")]) == 0
    assert "Accepted" in capsys.readouterr().out

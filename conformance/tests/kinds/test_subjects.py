"""Sound code passes: the reference, the templates, and implementations that are written quite differently."""

import os
from pathlib import Path

import pytest

import audioref_conformance as ac
from audioref_conformance.kinds import KIND_NAMES

SOUND = Path(__file__).parents[1] / "sound"
SETTINGS = {"seed": int(os.environ.get("AUDIOREF_SEED", "0")), "device": os.environ.get("AUDIOREF_DEVICE", "cpu")}


@ac.parametrize([f"reference:{kind}" for kind in KIND_NAMES], strict=True, **SETTINGS)
def test_reference(check):
    assert not check().unexpected_pass


def broken_musts(reports):
    results = [(name, result) for name, report in reports.items() for result in report]
    if all(result.status == "skipped" for _, result in results):
        pytest.skip(results[0][1].message)
    assert all(any(result.status == "pass" for result in report) for report in reports.values())
    return [f"{name} {r.id}: {r.finding}" for name, r in results if r.status == "error" or r.breaks_run(strict=False)]


@pytest.mark.parametrize("kind", KIND_NAMES)
def test_other_sound_implementations_raise_no_alarm(kind, verdicts):
    assert broken_musts(verdicts(SOUND / f"{kind}.py")) == []


@pytest.mark.parametrize("kind", KIND_NAMES)
def test_the_template_passes_as_it_is(kind, verdicts, tmp_path):
    target = tmp_path / "my_targets.py"
    target.write_text(getattr(ac, kind).template, encoding="utf-8")
    assert broken_musts(verdicts(target)) == []

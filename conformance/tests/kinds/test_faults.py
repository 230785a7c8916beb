"""Every requirement has a fault, and catches it."""

import numpy as np
import pytest
import soundfile as sf

from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import plan_subjects, select
from audioref_conformance.engine.run import check_subjects
from audioref_conformance.engine.targets import Target, load_subjects
from audioref_conformance.kinds import KIND_NAMES, load_kind


def faults_of(kind):
    target = Target(f"faults:{kind}")
    faults = load_subjects(target)
    return list(zip(faults, plan_subjects(target, faults), strict=True))


FAULTS = [pytest.param(*pair, id=f"{kind}-{pair[0].name}") for kind in KIND_NAMES for pair in faults_of(kind)]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for name, channels in {"mono.wav": 1, "array.wav": 8}.items():
        sf.write(folder / name, np.random.default_rng(0).uniform(-0.5, 0.5, (16000, channels)), 16000)
    return folder


@pytest.fixture
def result_of(session, run_settings):
    def check(plan, requirement_id, profile="quick", audio=None):
        options = Options(profile, audio=audio, shrink=False, hints=False, **run_settings)
        return check_subjects(session, select([plan], [requirement_id]), options)[0].results[0]

    return check


@pytest.mark.parametrize("kind", KIND_NAMES)
def test_every_requirement_has_a_fault(kind):
    caught = {requirement_id for fault, _ in faults_of(kind) for requirement_id in fault.catches}
    assert caught == set(load_kind(kind).requirements)


@pytest.mark.parametrize(("fault", "plan"), FAULTS)
def test_a_fault_is_caught(fault, plan, result_of, recordings):
    assert fault.catches
    skipped = []
    for requirement_id in fault.catches:
        result = result_of(plan, requirement_id)
        if result.status == "not_applicable":
            result = result_of(plan, requirement_id, audio=recordings)
        if result.status in ("pass", "skipped"):
            # The quick profile leaves out slow parts, such as spawned workers.
            result = result_of(plan, requirement_id, "default")
        if result.status == "skipped":
            skipped.append(f"{requirement_id}: {result.message}")
        else:
            assert result.status == "fail", f"{requirement_id}: {result.status} {result.finding}"
            assert "first, plain call" not in result.example
    if skipped:
        pytest.skip("; ".join(skipped))


@pytest.mark.parametrize(("fault", "plan"), FAULTS)
def test_a_fault_does_not_break_everything(fault, plan, result_of):
    statuses = set()
    for rule in plan.rules:
        if rule.id not in fault.catches and "pass" not in statuses:
            statuses.add(result_of(plan, rule.id).status)
    if statuses == {"skipped"}:
        pytest.skip("this machine can't run the kind")
    assert "pass" in statuses

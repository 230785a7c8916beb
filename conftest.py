import contextlib
import os
import pickle
from pathlib import Path

import cloudpickle
import pytest
import torch

from audioref_conformance.engine import simulated
from audioref_conformance.engine.options import Context, Options
from audioref_conformance.engine.run import check_subjects, plan_run
from audioref_conformance.engine.session import Session
from audioref_conformance.engine.targets import Target
from audioref_conformance.peers import find_target

SHARED_DATA = Path(__file__).parents[1] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, and this machine has none")


@pytest.fixture
def four_devices():
    """Simulated CUDA devices, in this process."""
    if reason := simulated.why_unavailable():
        pytest.skip(reason)
    with simulated.devices(4):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """Real recordings, tables and stores, which lie beside the checkout and are never committed."""
    if not SHARED_DATA.is_dir():
        pytest.skip("no real files in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def run_settings():
    """The seed and device of the conformance checks, from AUDIOREF_SEED and AUDIOREF_DEVICE."""
    return {"seed": int(os.environ.get("AUDIOREF_SEED", "0")), "device": os.environ.get("AUDIOREF_DEVICE", "cpu")}


@pytest.fixture(scope="session")
def session():
    with contextlib.closing(Session()) as shared:
        yield shared


@pytest.fixture(scope="session")
def verdicts(session, run_settings):
    """Checks a target, by default at the quick profile, and gives each subject's report by name."""
    usual = {"profile": "quick", **run_settings}

    def check(target, only=(), subjects=(), **settings):
        options = Options(**usual | settings)
        plans = plan_run(session, [find_target(str(target))], options, only, subjects)
        return {report.name: report for report in check_subjects(session, plans, options, jobs=1)}

    return check


@pytest.fixture
def on_ranks(session):
    """Runs a nested function of the trial on real ranks, and gives each rank's result."""

    def run(function, world_size):
        plan = session.load(Target("reference:window"), Options())[0]
        results = session.ranks.run(plan, Options(), world_size, cloudpickle.dumps((function, (), Context())))
        return [pickle.loads(result) for result in results]

    return run

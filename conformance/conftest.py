import contextlib
import os
from pathlib import Path

import pytest

from audioref_conformance.engine.options import Options
from audioref_conformance.engine.run import check_subjects, plan_run
from audioref_conformance.engine.session import Session
from audioref_conformance.engine.targets import Target

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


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
        plans = plan_run(session, [Target(str(target))], options, only, subjects)
        return {report.name: report for report in check_subjects(session, plans, options, jobs=1)}

    return check

"""The benchmark harness.

A benchmark times one *contender* on one *case* of a *group*. The contenders of a case are timed in the same run, so
their ratios hold where absolute times drift. Each row's ``extra_info`` has:

    schema     1
    case       the input, in words, such as "N=32768 K=1024 D=8"
    contender  such as "audioref" or "faiss"
    role       "reference" (one for each case), "peer", "limit" (the work's core, alone), or "subject" (the user's)
    device     "cpu", "cuda" or "cpu replicas"
    size       optional: a number, for groups that show growth; ``size_label`` says what it counts
    figures    other measurements, by label with their unit, such as {"wrong answers (%)": 0.0}

The group is pytest-benchmark's own field, and ``machine_info["audioref"]`` holds torch, threads, cpu and gpu.
"""

import os

import pytest
import torch

from audioref import __version__
from audioref_benchmarks.timing import Measure, time_in_passes
from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.targets import load_subjects
from audioref_conformance.peers import find_target


def pytest_addoption(parser):
    parser.addoption("--target", action="append", default=[], metavar="FILE", help="also time this target's subjects")
    parser.addoption("--threads", type=int, default=2, help="threads for torch and the peers (default: 2)")


def pytest_configure(config):
    config.addinivalue_line("markers", "subjects(kind): run the test for each subject of that kind in --target")
    config.addinivalue_line("markers", "timed_at_once: time the row in its test, and not in passes with the others")
    torch.set_num_threads(config.getoption("--threads"))
    try:
        config.subjects = [s for name in config.getoption("--target") for s in load_subjects(find_target(name))]
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("subjects"):
        subjects = [subject for subject in metafunc.config.subjects if subject.kind.name == marker.args[0]]
        metafunc.parametrize("subject", subjects or [None], ids=lambda subject: subject and subject.name)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if getattr(item, "callspec", None) is None or _has_subject(item)]


def _has_subject(item):
    return not item.get_closest_marker("subjects") or item.callspec.params["subject"] is not None


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, and this machine has none")


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info["node"] = ""
    machine_info["audioref"] = {
        "version": __version__,
        "torch": str(torch.__version__),
        "threads": torch.get_num_threads(),
        "openblas_coretype": os.environ.get("OPENBLAS_CORETYPE", ""),
        "cpu": machine_info.get("cpu", {}).get("brand_raw", "unknown"),
        "gpu": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
    }


@pytest.fixture(scope="module")
def waiting_rows():
    """Times a file's rows once its last test has run."""
    rows = []
    yield rows
    for (_, record), durations in zip(rows, time_in_passes([run for run, _ in rows]), strict=True):
        record(durations)


@pytest.fixture
def measure(benchmark, waiting_rows, request):
    return Measure(benchmark, None if request.node.get_closest_marker("timed_at_once") else waiting_rows)

"""The pytest plug-in that runs the benchmarks of ``suite``, and hands their times to pytest-benchmark.

A benchmark is a test whose first argument is ``measure``. It takes no fixtures, only parameters, since it is called
with the others of its file, and perhaps in another process. This plug-in supplies two of them: ``device``, which is
"cpu" or "cuda", and ``subject``, for each subject of its kind in the targets. A file may define
``conclude(rows, settings)``, which sees all its timed rows before they are saved.
"""

import itertools
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
import torch

from audioref import __version__
from audioref_benchmarks.jobs import Failed, Job, LeftOut, Outcome, Runner, use_threads
from audioref_benchmarks.measure import Row, Settings
from audioref_conformance.engine.devices import describe_devices
from audioref_conformance.engine.errors import UsageError, suggestion
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.kinds.recordings import list_recordings
from audioref_conformance.peers import find_target

_MARKERS = (
    "kind(name): the kind of part that the benchmark times",
    "only_on(device): it runs only on 'cpu', or only on 'cuda'",
    "beside_subjects: it times the cases that subjects of its kind are given",
    "reference_by_default: without targets, its subject is the reference's first",
    "cuda: needs a real GPU",
)
_NOT_TIMED = {
    "loader": "a loader is given our dataset, whose speed says nothing of yours; make it a `pipeline` subject",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("audioref").addoption
    add("--target", action="append", default=[], metavar="FILE", help="also time this target's subjects")
    add("--subjects-only", action="store_true", help="time only the targets' subjects, and the rows beside them")
    add("--only", action="append", default=[], metavar="KIND", help="time only this kind; may repeat")
    add("--device", action="append", default=[], metavar="D", help="cpu, cuda[:N] or simulated[:N]; may repeat")
    add("--threads", type=int, default=2, help="threads for torch and the peers (default: 2)")
    add("--audio", type=Path, metavar="DIR", help="the recordings for datasets and pipelines")
    add("--batch-size", type=int, default=8, help="for datasets and pipelines (default: 8)")
    add("--step-ms", type=float, help="say how many workers a training step of this length needs")
    add("--subject-timeout", type=float, metavar="S", help="seconds of silence that count as a subject's hang")


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    try:
        config.pluginmanager.register(Harness(config), "audioref-harness")
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.fixture
def measure(benchmark: object) -> None:
    """Makes a test a benchmark. The harness calls it with a ``Measure``."""


class Harness:
    """One run.

    Attributes:
        subjects: The targets' subjects, under names that differ.
        left_out: Sentences on what wasn't timed.
        failures: Each failed job, with what went wrong.
        progress: Is told what is about to run.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.options = options = config.option
        timed = options.benchmark_enable or not options.benchmark_disable
        _check_options(options, timed)
        if isinstance(options.benchmark_json, Path):  # Older versions of pytest-benchmark have opened it by now.
            _make_folder(options.benchmark_json)
        scratch = tempfile.TemporaryDirectory(prefix="audioref-bench-")
        config.add_cleanup(scratch.cleanup)
        audio = options.audio and options.audio.resolve()
        settings = Settings(timed, options.threads, Path(scratch.name), audio, options.batch_size, options.step_ms)
        self.runner = Runner(settings, options.subject_timeout)
        config.add_cleanup(self.runner.close)
        for device in options.device:
            describe_devices(self.runner.options(device))
            if device.startswith("cuda:"):
                torch.cuda.set_device(device)
        use_threads(options.threads)
        self.subjects: dict[str, SubjectPlan] = {}
        for name in dict.fromkeys(options.target):
            self._load(name)
        self.left_out: list[str] = []
        self.failures: list[tuple[Job, Failed]] = []
        self.progress: Callable[[str], None] = lambda text: None
        self._outcomes: dict[str, Outcome] = {}

    def _load(self, target: str) -> None:
        options = self.runner.options(next(iter(self.options.device), "cpu"))
        for plan in self.runner.session.load(find_target(target), options):
            names = itertools.chain([plan.name], (f"{plan.name} ({number})" for number in itertools.count(2)))
            self.subjects[next(name for name in names if name not in self.subjects)] = plan

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "measure" not in metafunc.fixturenames:
            return
        if "device" in metafunc.fixturenames:
            devices = self.options.device or ["cpu", "cuda"]
            marked = [pytest.param(d, marks=pytest.mark.cuda) if d.startswith("cuda") else d for d in devices]
            metafunc.parametrize("device", marked)
        if "subject" in metafunc.fixturenames:
            kind = _kind(metafunc.definition)
            names = [name for name, plan in self.subjects.items() if plan.kind == kind]
            if not self.options.target and metafunc.definition.get_closest_marker("reference_by_default"):
                names = ["audioref"]
            metafunc.parametrize("subject", names or [None])

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        ours = [item for item in items if _is_benchmark(item)]
        kinds = sorted({_kind(item) for item in ours})
        for kind in self.options.only:
            if kind not in kinds:
                raise pytest.UsageError(
                    f"there is no benchmark of {kind!r}.{suggestion(kind, kinds)} Kinds: {', '.join(kinds)}"
                )
        timeable = {_kind(item) for item in ours if "subject" in _parameters(item)}
        for name, plan in self.subjects.items():
            if plan.kind not in timeable:
                reason = _NOT_TIMED.get(plan.kind, f"no benchmark takes subjects of the kind {plan.kind}")
                self.left_out.append(f"{name}: {reason}")
        items[:] = [item for item in items if not _is_benchmark(item) or self._is_wanted(item)]
        for item in ours:
            item.add_marker(pytest.mark.benchmark(timer=replayed_clock))

    def _is_wanted(self, item: pytest.Item) -> bool:
        parameters, kind = _parameters(item), _kind(item)
        if self.options.only and kind not in self.options.only:
            return False
        hardware = "cpu" if parameters.get("device", "cpu") == "cpu" else "cuda"
        if any(marker.args[0] != hardware for marker in item.iter_markers("only_on")):
            return False
        if "subject" in parameters and (self.options.target or parameters["subject"] is None):
            return parameters["subject"] is not None
        if "device" not in parameters and "cpu" not in (self.options.device or ["cpu"]):
            return False
        has_subjects = any(plan.kind == kind for plan in self.subjects.values())
        return not self.options.subjects_only or (has_subjects and bool(item.get_closest_marker("beside_subjects")))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if not _is_benchmark(pyfuncitem):
            return None
        if pyfuncitem.nodeid not in self._outcomes:
            self._run_file_of(pyfuncitem)
        outcome = self._outcomes[pyfuncitem.nodeid]
        if isinstance(outcome, LeftOut):
            self.left_out.append(outcome.reason)
            pytest.skip(outcome.reason)
        if isinstance(outcome, Failed):
            self.failures.append((self._job(pyfuncitem), outcome))
            raise outcome.error or pytest.fail.Exception(outcome.message, pytrace=False)
        _hand_over(outcome, pyfuncitem.funcargs["benchmark"])
        return True

    def _run_file_of(self, item: pytest.Function) -> None:
        """Untimed, only the item itself."""
        settings = self.runner.settings
        others = [other for other in item.session.items if other.path == item.path and isinstance(other, type(item))]
        runnable = [other for other in others if torch.cuda.is_available() or not other.get_closest_marker("cuda")]
        outcomes = self.runner.run(self._announced(runnable if settings.timed else [item]))
        if settings.timed and hasattr(item.module, "conclude"):
            item.module.conclude([row for row in outcomes.values() if isinstance(row, Row)], settings)
        self._outcomes |= outcomes

    def _announced(self, items: list[pytest.Function]) -> Iterator[Job]:
        part = items[0].path.stem.removeprefix("test_").replace("_", " ")
        for number, item in enumerate(items, 1):
            self.progress(f"{part} [{number}/{len(items)}] {item.name.removeprefix('test_')}")
            yield self._job(item)
        self.progress(f"{part}: timing")

    def _job(self, item: pytest.Function) -> Job:
        arguments = dict(_parameters(item))
        device, plan = arguments.get("device", "cpu"), None
        if device != "cpu":
            arguments["device"] = "cuda"
        if "subject" in arguments:
            plan = self.subjects[arguments["subject"]] if self.options.target else self._reference(_kind(item))
        return Job(item.nodeid, f"{__package__}.suite.{item.path.stem}", item.originalname, arguments, device, plan)

    def _reference(self, kind: str) -> SubjectPlan:
        if kind not in self.subjects:
            target = find_target(f"reference:{kind}")
            self.subjects[kind] = self.runner.session.load(target, self.runner.options("cpu"))[0]
        return self.subjects[kind]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for reason in dict.fromkeys(self.left_out):
            terminalreporter.write_line(f"left out: {reason}")

    def pytest_benchmark_update_machine_info(self, machine_info: dict[str, Any]) -> None:
        machine_info["node"] = ""
        machine_info["audioref"] = {
            "version": __version__,
            "torch": str(torch.__version__),
            "threads": self.options.threads,
            "openblas_coretype": os.environ.get("OPENBLAS_CORETYPE", ""),
            "cpu": machine_info.get("cpu", {}).get("brand_raw", "unknown"),
            "gpu": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        }


def _check_options(options: Any, timed: bool) -> None:
    for flag in ("threads", "batch_size", "step_ms", "subject_timeout"):
        if (value := getattr(options, flag)) is not None and not 0 < value < math.inf:
            name = flag.removeprefix("subject_").replace("_", "-")
            raise UsageError(f"--{name} must be a positive number, got {value}")
    if options.audio and not options.audio.is_dir():
        raise UsageError(f"--audio must be a folder, and {options.audio} is not one")
    if options.audio and not list_recordings(options.audio):
        raise UsageError(f"there are no recordings in {options.audio}")
    if timed and any(device.startswith("simulated") for device in options.device):
        raise UsageError("simulated devices say nothing of speed: add --benchmark-disable")


def _make_folder(output: Path) -> None:
    """pytest-benchmark opens its file only after the last row, when a missing folder would lose the run."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"can't write {output}: {error}") from None


def _is_benchmark(item: pytest.Item) -> bool:
    return "measure" in getattr(item, "fixturenames", ())


def _parameters(item: pytest.Item) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def _kind(item: pytest.Item) -> str:
    marker = item.get_closest_marker("kind")
    assert marker, f"{item.nodeid} needs the marker `kind`"
    return marker.args[0]


_replayed_seconds: list[float] = []


def replayed_clock() -> float:
    """pytest-benchmark's timer. It can't time rows in turns, or in other processes, so it is shown their durations."""
    return _replayed_seconds.pop() if _replayed_seconds else 0.0


def _hand_over(row: Row, benchmark: Any) -> None:
    durations = itertools.cycle(row.durations or [0.0])
    benchmark.group = row.group
    if benchmark.enabled:
        benchmark.extra_info.update(row.extra_info())
    # The clock reads 0 before each call, and that round's duration after it.
    benchmark.pedantic(
        lambda: _replayed_seconds.append(next(durations)), setup=_replayed_seconds.clear, rounds=len(row.durations) or 1
    )

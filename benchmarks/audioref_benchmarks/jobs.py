"""Runs benchmarks: ours in this process, and each subject's in a process of its own, which may crash or hang."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pytest
import threadpoolctl
import torch

from audioref_benchmarks.measure import Measure, Row, Settings
from audioref_benchmarks.timing import time_in_passes, time_rounds
from audioref_conformance.engine import simulated
from audioref_conformance.engine.blame import describe
from audioref_conformance.engine.errors import Interruption, UsageError
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.session import Session
from audioref_conformance.engine.subject_process import Lost, SubjectProcess
from audioref_conformance.engine.trial import Trial

_HANG_SECONDS = 30.0


@dataclass(frozen=True)
class Job:
    """One call of the benchmark ``function`` of ``module``. ``device`` is as ``--device`` spells it."""

    name: str
    module: str
    function: str
    arguments: dict[str, Any]
    device: str
    subject: SubjectPlan | None = None

    def call(self, measure: Measure, **arguments: Any) -> None:
        getattr(importlib.import_module(self.module), self.function)(measure, **self.arguments | arguments)


@dataclass(frozen=True)
class LeftOut:
    reason: str


@dataclass(frozen=True)
class Failed:
    """``error`` is what one of our own benchmarks raised."""

    message: str
    error: BaseException | None = None


Outcome = Row | LeftOut | Failed


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    threadpoolctl.threadpool_limits(count)


class Runner:
    """Runs jobs. Closing it ends the subjects' processes."""

    def __init__(self, settings: Settings, timeout: float | None) -> None:
        self.settings, self._timeout = settings, timeout
        self._session: Session | None = None
        self._processes: dict[tuple[int, str], SubjectProcess] = {}
        self._lost: set[int] = set()

    @property
    def session(self) -> Session:
        self._session = self._session or Session()
        return self._session

    def options(self, device: str) -> Options:
        return Options(device=device, timeout=self._timeout)

    def close(self) -> None:
        if self._session:
            self._session.close()

    def run(self, jobs: Iterable[Job]) -> dict[str, Outcome]:
        """By each job's name, what came of it. The rows are timed together."""
        outcomes: dict[str, Outcome] = {}
        waiting: dict[str, Callable[[], list[float]]] = {}

        def take_turn(job: Job) -> list[float]:
            answer = self._ask(job, _turn_in_worker) if isinstance(outcomes[job.name], Row) else []
            if isinstance(answer, Failed):
                outcomes[job.name] = answer
            return answer if isinstance(answer, list) else []

        for job in jobs:
            if job.subject is None:
                measure = Measure(self.settings)
                outcomes[job.name] = _run_here(job, measure)
                if measure.run and isinstance(outcomes[job.name], Row):
                    waiting[job.name] = functools.partial(time_rounds, measure.run)
            else:
                outcomes[job.name] = self._ask(job, _run_in_worker, self.settings)
                waiting[job.name] = functools.partial(take_turn, job)
        if self.settings.timed:
            for name, durations in zip(waiting, time_in_passes(list(waiting.values())), strict=True):
                if isinstance(row := outcomes[name], Row) and durations:
                    row.durations = durations
            # Idle, they would still hold their inputs while the next file is timed.
            while self._processes:
                self._processes.popitem()[1].close()
        return outcomes

    def _ask(self, job: Job, function: Callable[..., Any], *arguments: Any) -> Any:
        """``function(trial, job, *arguments)`` in the subject's process; or else what went wrong."""
        plan, options = job.subject, self.options(job.device)
        assert plan is not None
        if id(plan) in self._lost:
            return LeftOut(f"the other cases of {plan.name}, after its process was lost")
        try:
            if (id(plan), job.device) not in self._processes:
                self._processes[id(plan), job.device] = SubjectProcess(self.session, plan, options)
            process, seconds = self._processes[id(plan), job.device], self._timeout or _HANG_SECONDS
            return process.call(function, replace(job, subject=None), *arguments, seconds=seconds)
        except (Lost, UsageError) as error:
            self._lost.add(id(plan))
            return Failed(str(error))
        except Interruption as error:
            return Failed(str(error))


def _run_here(job: Job, measure: Measure) -> Outcome:
    count = Options(device=job.device).simulated_devices
    if count and (reason := simulated.why_unavailable()):
        return LeftOut(reason)
    try:
        with simulated.devices(count) if count else contextlib.nullcontext():
            job.call(measure)
    except (pytest.skip.Exception, simulated.NotSimulated) as skipped:
        return LeftOut(str(skipped))
    except Exception as error:
        return Failed(describe(error), error)
    return measure.row


# In a subject's process: the work of its rows that are timed in passes.
_runs: dict[str, Callable[[], object]] = {}


def _run_in_worker(trial: Trial, job: Job, settings: Settings) -> Outcome:
    use_threads(settings.threads)
    measure = Measure(settings, trial)
    try:
        job.call(measure, subject=replace(trial.subject, name=job.arguments["subject"]))
        if measure.run:
            _runs[job.name] = measure.run
            # These stand if another of its rows ends the process before this one's turn.
            measure.row.durations = time_rounds(measure.run)
    except (pytest.skip.Exception, simulated.NotSimulated) as skipped:
        return LeftOut(f"{trial.subject.name}: {skipped}")
    except (Exception, Interruption, SystemExit) as error:
        return Failed(describe(error))
    return measure.row


def _turn_in_worker(trial: Trial, job: Job) -> list[float] | Failed:
    try:
        return time_rounds(_runs[job.name]) if job.name in _runs else []
    except (Exception, SystemExit) as error:
        return Failed(describe(error))

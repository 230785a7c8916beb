"""The processes of a run."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from audioref_conformance.engine.elsewhere import SecondInterpreter, run_once
from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.options import NO_GPU, Options
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.processes import Launcher, Lost, Worker
from audioref_conformance.engine.ranks import RankPools
from audioref_conformance.engine.registry import has_plugins
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.targets import Target, check_exists

_MOST_IDLE_WORKERS = 4


class Session:
    """The processes of a run. Threads may share it; closing it ends every process."""

    def __init__(self) -> None:
        self._launcher, self._began = Launcher(), time.monotonic()
        self._idle: list[tuple[object, Worker]] = []
        self._idle_lock = threading.Lock()
        self.ranks = RankPools(self._launcher)
        self.ranks_lock = threading.RLock()  # Under `diff --against`, one thread serves two subjects.
        self.elsewhere = SecondInterpreter(self._launcher)
        self.edge_outcomes: dict[tuple[Target, int, Options, str], Outcome] = {}
        # What a run pays before its first check, mostly for importing torch.
        self.start_up_seconds = 0.0

    def close(self) -> None:
        self._launcher.close()
        self.elsewhere.close()

    def environment(self, options: Options) -> dict[str, Any]:
        """What the results record of this machine. Raises ``UsageError`` if it lacks the device."""
        worker = self._launcher.start()
        return self._ask(worker, "the checks couldn't start: the worker", options, "environment", options, keep=False)

    def plugin_problems(self, options: Options) -> list[str]:
        """A sentence for each installed plug-in that can't be used."""
        if not has_plugins():
            return []
        return self._ask(
            self._launcher.start(), "a plug-in failed to import: it", options, "plugin_problems", keep=False
        )

    def load(self, target: Target, options: Options) -> list[SubjectPlan]:
        check_exists(target)
        worker, plans = self._start(target, options)
        self._keep((target, options.device), worker)
        return plans

    def borrow(self, plan: SubjectPlan, options: Options) -> Worker:
        """A worker that has run this tenant before, or else one that has only imported its target."""
        with self._idle_lock:
            for wanted in ((plan.tenant, options.device), (plan.target, options.device)):
                for place, (prepared_for, worker) in enumerate(self._idle):
                    if prepared_for == wanted:
                        del self._idle[place]
                        return worker
        worker, plans = self._start(plan.target, options, () if options.uses_real_gpus else plan.preload)
        if (plan.index, plan.name) not in {(each.index, each.name) for each in plans}:
            worker.kill()
            raise UsageError(f"imported again for --device {options.device}, the target has other subjects")
        return worker

    def run_without_gpu(self, plan: SubjectPlan, options: Options, call: bytes) -> bytes:
        return run_once(self._launcher, "a process without a GPU", plan, replace(options, device=NO_GPU), call)

    def give_back(self, plan: SubjectPlan, options: Options, worker: Worker) -> None:
        self._keep((plan.tenant, options.device), worker)

    def _keep(self, prepared_for: object, worker: Worker) -> None:
        with self._idle_lock:
            self._idle.append((prepared_for, worker))
            if len(self._idle) > _MOST_IDLE_WORKERS:
                self._idle.pop(0)[1].kill()

    def _start(self, target: Target, options: Options, preload: Sequence[str] = ()) -> tuple[Worker, list[SubjectPlan]]:
        worker = self._launcher.start(preload)
        return worker, self._ask(worker, f"target {target.name} failed to import: it", options, "load", target, options)

    def _ask(self, worker: Worker, who: str, options: Options, *request: Any, keep: bool = True) -> Any:
        worker.send(*request)
        try:
            answer, value = worker.receive(options.start_seconds)
        except Lost as lost:
            raise UsageError(f"{who} {lost}") from None
        if answer == "raise" or not keep:
            worker.kill()
        if answer == "raise":
            raise value
        self.start_up_seconds = self.start_up_seconds or time.monotonic() - self._began
        return value

"""Runs jobs in workers, and turns a hang or a crash into an answer."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from audioref_conformance.engine.elsewhere import SecondInterpreter
from audioref_conformance.engine.errors import Interruption, UsageError
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.processes import Launcher, Lost, Worker
from audioref_conformance.engine.ranks import RankPool
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.targets import Target, check_exists

_MOST_IDLE_WORKERS = 4


class Session:
    """The processes of a run. Threads may share it; closing it ends every process."""

    def __init__(self) -> None:
        self._launcher = Launcher()
        self._idle: list[tuple[Target, Worker]] = []
        self._idle_lock = threading.Lock()
        self.ranks = RankPool(self._launcher)
        self.ranks_lock = threading.Lock()
        self.elsewhere = SecondInterpreter(self._launcher)

    def close(self) -> None:
        self._launcher.close()
        self.elsewhere.close()

    def environment(self, options: Options) -> dict[str, Any]:
        """What the results record of this machine. Raises ``UsageError`` if it lacks the device."""
        worker = self._launcher.start()
        return self._ask(worker, "the checks couldn't start: the worker", options, "environment", options, keep=False)

    def load(self, target: Target, options: Options) -> list[SubjectPlan]:
        check_exists(target)
        worker, plans = self._start(target, options)
        self.give_back(target, worker)
        return plans

    @contextlib.contextmanager
    def runner(self, plan: SubjectPlan, options: Options) -> Iterator["SubjectRunner"]:
        runner = SubjectRunner(self, plan, options)
        yield runner
        if runner.worker:
            self.give_back(plan.target, runner.worker)

    def borrow(self, plan: SubjectPlan, options: Options) -> Worker:
        with self._idle_lock:
            for place, (target, worker) in enumerate(self._idle):
                if target == plan.target:
                    del self._idle[place]
                    return worker
        return self._start(plan.target, options, plan.preload if options.device == "cpu" else ())[0]

    def give_back(self, target: Target, worker: Worker) -> None:
        with self._idle_lock:
            self._idle.append((target, worker))
            if len(self._idle) > _MOST_IDLE_WORKERS:
                self._idle.pop(0)[1].kill()

    def _start(self, target: Target, options: Options, preload: Sequence[str] = ()) -> tuple[Worker, list[SubjectPlan]]:
        worker = self._launcher.start(preload)
        return worker, self._ask(worker, f"target {target.name} failed to import: it", options, "load", target)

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
        return value


class SubjectRunner:
    """Runs one subject's jobs, each after a smoke call in the same process. A lost worker is replaced."""

    def __init__(self, session: Session, plan: SubjectPlan, options: Options) -> None:
        self._session, self._plan, self._options = session, plan, options
        self.worker: Worker | None = None
        self.hangs = 0

    def smoke(self) -> Outcome:
        """``fail`` means that the subject hangs or crashes on the plainest input."""
        try:
            self.worker = self.worker or self._session.borrow(self._plan, self._options)
        except UsageError as error:
            return Outcome("error", str(error))
        return self._job(self._options.smoke_seconds, "smoke")

    def run(self, job: str, *arguments: Any) -> Outcome:
        if self.worker is None and (smoke := self.smoke()).status != "pass":
            return smoke
        return self._job(self._options.example_seconds, job, *arguments)

    def _job(self, seconds: float, job: str, *arguments: Any) -> Outcome:
        worker, example, has_ranks = self.worker, "", False
        assert worker is not None
        worker.send(job, self._plan.index, self._options, *arguments)
        try:
            while True:
                match worker.receive(seconds):
                    case ("example", text):
                        example = text
                    case ("ranks", world_size, call):
                        # Held to the end of the job, so that two subjects don't restart the pool in turns.
                        has_ranks = has_ranks or self._session.ranks_lock.acquire()
                        worker.send(*self._answer(self._session.ranks.run, world_size, call))
                    case ("elsewhere", call):
                        worker.send(*self._answer(self._session.elsewhere.run, call))
                    case ("done", outcome):
                        return outcome
                    case (_, error):
                        return Outcome("error", str(error), example)
        except Lost as lost:
            self.worker = None
            self.hangs += lost.hung
            return Outcome("fail", str(lost), example)
        finally:
            if has_ranks:
                self._session.ranks_lock.release()

    def _answer(self, run: Callable[..., Any], *arguments: Any) -> tuple[str, Any]:
        try:
            return "done", run(self._plan, self._options, *arguments)
        except Interruption as interruption:
            return "raise", interruption

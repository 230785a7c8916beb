"""Runs one subject's jobs in a worker, and turns a hang or a crash into an answer."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from typing_extensions import Self

from audioref_conformance.engine.errors import Interruption, UsageError
from audioref_conformance.engine.options import Context, Options
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.processes import Lost, Worker, hang_cause
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.session import Session


class SubjectRunner:
    """Each job comes after a smoke call in the same process. A lost worker is replaced.

    Attributes:
        context: What the jobs so far have shown, for those to come.
        hangs: The cause of each hang that took the whole time limit.
    """

    def __init__(self, session: Session, plan: SubjectPlan, options: Options) -> None:
        self._session, self.plan, self.options = session, plan, options.suited_to(plan.traits)
        self._worker: Worker | None = None
        self._other: SubjectRunner | None = None
        self._slowest_example = 0.0
        self.context = Context()
        self.hangs: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if self._worker and error_type is None:
            self._session.give_back(self.plan, self.options, self._worker)

    def smoke(self) -> Outcome:
        """``fail`` means that the subject hangs or crashes on the plainest input."""
        try:
            self._worker = self._worker or self._session.borrow(self.plan, self.options)
        except UsageError as error:
            return Outcome("error", str(error))
        return self._job(self.options.smoke_seconds, "smoke")

    def check(self, requirement_id: str) -> Outcome:
        outcome = self.run("check", requirement_id)
        if outcome.cause:
            self.context = replace(self.context, known_causes=self.context.known_causes | {outcome.cause})
        return outcome

    def check_edge(self, requirement_id: str) -> Outcome:
        """Once in a session, since under pytest each requirement has a runner of its own."""
        key = self.plan.target, self.plan.index, self.options, requirement_id
        if key not in self._session.edge_outcomes:
            self._session.edge_outcomes[key] = self.run("check", requirement_id)
            self.hangs.clear()  # The other requirements won't meet it.
        outcome = self._session.edge_outcomes[key]
        if outcome.status == "fail":
            self.context = replace(self.context, failed_edges=self.context.failed_edges | {requirement_id})
        return outcome

    def compare(self, against: SubjectPlan | None) -> Outcome:
        """With the reference, or with ``against``.

        That gets a process for this comparison alone, so that no subject's caches or settings reach another.
        """
        if against is None:
            return self.run("compare")
        self._other = SubjectRunner(self._session, against, self.options)
        try:
            return self.run("compare", against.name)
        finally:
            self._other._discard_worker()

    def run(self, job: str, *arguments: Any) -> Outcome:
        if self._worker is None and (smoke := self.smoke()).status != "pass":
            return smoke
        return self._job(self.options.example_seconds, job, *arguments)

    def _job(self, seconds: float, job: str, *arguments: Any) -> Outcome:
        worker, example, has_ranks = self._worker, "", False
        assert worker is not None
        worker.send("judge", job, self.plan.index, self.options, self.context, *arguments)
        try:
            while not (cause := self._repeated_hang(worker, seconds)):
                began = time.monotonic()
                message = worker.receive(seconds)
                if job != "smoke":
                    self._slowest_example = max(self._slowest_example, time.monotonic() - began)
                match message:
                    case ("example", text):
                        example = text
                    case ("ranks", world_size, call):
                        # Held to the end of the job, so that two subjects don't restart the pool in turns.
                        has_ranks = has_ranks or self._session.ranks_lock.acquire()
                        worker.send(*self._answer(self._session.ranks.run, world_size, call))
                    case ("elsewhere", call):
                        worker.send(*self._answer(self._session.elsewhere.run, call))
                    case ("without_gpu", call):
                        worker.send(*self._answer(self._session.run_without_gpu, call))
                    case ("other", call) if self._other:
                        worker.send("done", self._other.run("answer", call))
                    case ("done", outcome):
                        if outcome.lost:
                            self._discard_worker()
                        return outcome
                    case (_, error):
                        return Outcome("error", str(error), example)
            self._discard_worker()
            return Outcome("skipped", f"stopped where it hung before: {cause}", example, cause=cause, lost=True)
        except Lost as lost:
            self._worker = None
            if lost.hung:
                self.hangs.append(lost.cause)
            return Outcome("fail", str(lost), example, cause=lost.cause, lost=True)
        finally:
            if has_ranks:
                self._session.ranks_lock.release()

    def _discard_worker(self) -> None:
        if self._worker:
            self._worker.kill()
        self._worker = None

    def _repeated_hang(self, worker: Worker, seconds: float) -> str:
        """The cause, if the worker lingers where it has hung before. That isn't worth the whole time limit again."""
        patience = max(seconds / 10, 4 * self._slowest_example)
        if not self.hangs or patience >= seconds or worker.channel.poll(patience):
            return ""
        cause = hang_cause(worker.stack())
        return cause if cause in self.hangs and not worker.channel.poll() else ""

    def _answer(self, run: Callable[..., Any], *arguments: Any) -> tuple[str, Any]:
        try:
            return "done", run(self.plan, self.options, *arguments)
        except Interruption as interruption:
            return "raise", interruption

"""Runs a call in a second interpreter.

Workers and ranks are forks of one process, so they share its hash seed, which the ranks that torchrun starts don't.
"""

import threading

from audioref_conformance.engine.errors import CheckError, RankFault, UsageError
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.processes import Launcher, Lost, Worker


class SecondInterpreter:
    """A fork server with another hash seed than ``first``. It starts on first use, since it imports torch again."""

    def __init__(self, first: Launcher) -> None:
        self._hash_seed = "2" if first.hash_seed == "1" else "1"
        self._launcher: Launcher | None = None
        self._closed = False
        self._lock = threading.Lock()

    def run(self, plan: SubjectPlan, options: Options, call: bytes) -> bytes:
        """The call's pickled result. Raises the ``Interruption`` that the requirement should see."""
        return run_once(self._started(), "a second interpreter", plan, options, call)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._launcher:
            self._launcher.close()

    def _started(self) -> Launcher:
        with self._lock:
            if self._closed:
                raise UsageError("the run has ended")
            self._launcher = self._launcher or Launcher(self._hash_seed)
            return self._launcher


def run_once(launcher: Launcher, who: str, plan: SubjectPlan, options: Options, call: bytes) -> bytes:
    """Runs a call in a worker of its own, which messages call ``who``."""
    worker = launcher.start()
    try:
        worker.send("load", plan.target, options)
        answer, value = worker.receive(options.start_seconds)
        if answer == "raise":
            raise CheckError(f"in {who}, {value}")
        # As for any first call, there is time for the subject's lazy imports.
        return run_in(worker, who, plan, options, call, options.smoke_seconds)
    except Lost as lost:
        raise RankFault(f"{who} {lost}", lost.cause) from None
    finally:
        worker.kill()


def run_in(worker: Worker, who: str, plan: SubjectPlan, options: Options, call: bytes, seconds: float) -> bytes:
    """Runs a call in a worker that has loaded the target. Each step of the call may take ``seconds``."""
    worker.send("run_elsewhere", plan.index, options, call, who)
    while (message := worker.receive(seconds))[0] == "example":
        pass
    if message[0] == "raise":
        raise message[1]
    return message[1]

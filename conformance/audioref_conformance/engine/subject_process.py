"""A subject in a process of its own, for callers that run their own functions on it, as the benchmarks do."""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle

from audioref_conformance.engine.elsewhere import run_in
from audioref_conformance.engine.options import Context, Options
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.processes import Lost
from audioref_conformance.engine.session import Session

__all__ = ["Lost", "SubjectProcess"]

T = TypeVar("T")


class SubjectProcess:
    """What one call leaves in the process is there for the next. Raises ``UsageError`` if the target fails to load."""

    def __init__(self, session: Session, plan: SubjectPlan, options: Options) -> None:
        self._plan, self._options, self._worker = plan, options, session.borrow(plan, options)

    def call(self, function: Callable[..., T], *args: Any, seconds: float) -> T:
        """``function(trial, *args)``, each of whose steps may take ``seconds``.

        Raises ``Lost`` if the process hung or died, and an ``Interruption`` if the function raised.
        """
        call = cloudpickle.dumps((function, args, Context()))
        return pickle.loads(run_in(self._worker, "it", self._plan, self._options, call, seconds))

    def close(self) -> None:
        self._worker.kill()

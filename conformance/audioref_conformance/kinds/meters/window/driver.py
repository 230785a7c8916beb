"""Calls a running mean."""

from collections import deque
from typing import Any

from audioref_conformance.kinds.meters.driver import Meter, as_number


class Window(Meter):
    adds = "append"

    def give(self, value: Any, **weight: int) -> None:
        self.call("append", value, **weight)

    def average(self) -> float:
        return self.reading("average")

    def reading(self, name: str) -> float:
        """``average``, ``sum`` or ``count``, be it an attribute, a property or a method."""
        value = self.trial.enter(getattr, self.subject, name)
        return as_number(self.trial.enter(value) if callable(value) else value, name)

    def offers(self, name: str) -> bool:
        """The ``count`` that a subclass of list or deque inherits is another thing."""
        inherited = getattr(type(self.subject), name, None) in (list.count, deque.count)
        return not inherited and hasattr(self.subject, name)

"""Requirements that are written once, and added to several kinds."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from audioref_conformance.kinds.toolkit import Kind, Trial

Driver = TypeVar("Driver")
Body = TypeVar("Body", bound=Callable[..., None])


class SharedRequirements(Generic[Driver]):
    """Has the decorators of a ``Kind``. In place of the trial, the bodies and their inputs get each kind's driver."""

    def __init__(self) -> None:
        self._declared: list[tuple[str, Callable[..., None], dict[str, Any]]] = []

    def must(self, **settings: Any) -> Callable[[Body], Body]:
        return functools.partial(self._declare, "must", settings)

    def should(self, **settings: Any) -> Callable[[Body], Body]:
        return functools.partial(self._declare, "should", settings)

    def also(self, **settings: Any) -> Callable[[Body], Body]:
        """Decorates a further test of the requirement above it."""
        return functools.partial(self._declare, "also", settings)

    def _declare(self, decorator: str, settings: dict[str, Any], body: Body) -> Body:
        self._declared.append((decorator, body, settings))
        return body

    def add_to(self, kind: Kind[Any, Any], driver: Callable[[Trial[Any]], Driver], **renamed: str) -> None:
        """``renamed`` gives the kind's own names for some of the requirements."""

        def driven(function: Callable[..., Any]) -> Callable[..., Any]:
            return functools.wraps(function)(lambda trial, **inputs: function(driver(trial), **inputs))

        requirement = None
        for decorator, body, settings in self._declared:
            own = driven(body)
            own.__name__ = renamed.get(body.__name__, body.__name__)
            settings = {name: driven(value) if callable(value) else value for name, value in settings.items()}
            if decorator == "also" and requirement:
                requirement.also(**settings)(own)
            else:
                requirement = getattr(kind, decorator)(**settings)(own)

"""Requirements that are written once, and added to several kinds."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from audioref_conformance.kinds.toolkit import Kind, Trial

Driver = TypeVar("Driver")
Body = TypeVar("Body", bound=Callable[..., None])


class SharedRequirements(Generic[Driver]):
    """Has the decorators of a ``Kind``. In place of the trial and an input, a body gets the kind's driver for them."""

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

    def add_to(self, kind: Kind[Any, Any], driver: Callable[..., Driver], **own: Mapping[str, Any]) -> None:
        """``driver(trial, **input)`` makes the driver.

        ``own`` gives further settings by requirement. They may hold its ``name`` in this kind, and a ``note`` that
        follows its rule.
        """

        def driven(function: Callable[[Driver], Any]) -> Callable[..., Any]:
            def call(trial: Trial[Any], **inputs: Any) -> Any:
                return function(driver(trial, **inputs))

            return functools.wraps(function)(call)

        requirement = None
        for decorator, shared_body, shared_settings in self._declared:
            body, settings = driven(shared_body), {**shared_settings, **own.get(shared_body.__name__, {})}
            body.__name__ = settings.pop("name", body.__name__)
            if note := settings.pop("note", ""):
                rule, _, harm = inspect.cleandoc(body.__doc__ or "").rpartition("\n\n")
                body.__doc__ = f"{rule}\n\n{note}\n\n{harm}"
            settings = {name: driven(value) if callable(value) else value for name, value in settings.items()}
            if decorator == "also" and requirement:
                requirement.also(**settings)(body)
            else:
                requirement = getattr(kind, decorator)(**settings)(body)

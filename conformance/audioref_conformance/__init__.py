"""The conformance suite: ``ac.KIND`` decorates an adapter, and ``ac.check`` and ``ac.parametrize`` check it."""

from typing import Any

from audioref._lazy import lazy_exports
from audioref_conformance.kinds import KIND_NAMES, load_kind

_get_export, _list_exports, _exports = lazy_exports(
    __name__,
    {
        "api": ["check", "parametrize"],
        "engine.errors": ["UsageError"],
        "engine.kind": ["Subject"],
        "engine.results": ["Result", "SubjectReport"],
    },
)

__all__ = [*_exports, *KIND_NAMES]


def __getattr__(name: str) -> Any:
    return load_kind(name) if name in KIND_NAMES else _get_export(name)


def __dir__() -> list[str]:
    return sorted({*_list_exports(), *KIND_NAMES})

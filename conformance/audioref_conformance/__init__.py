"""The conformance suite: ``ac.KIND`` decorates an adapter, and ``ac.check`` and ``ac.parametrize`` check it."""

from typing import TYPE_CHECKING, Any

from audioref._lazy import lazy_exports
from audioref_conformance.kinds import KIND_NAMES, load_kind

if TYPE_CHECKING:
    from audioref_conformance.api import check as check, parametrize as parametrize
    from audioref_conformance.engine.errors import UsageError as UsageError
    from audioref_conformance.engine.kind import Subject as Subject
    from audioref_conformance.engine.results import Result as Result, SubjectReport as SubjectReport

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

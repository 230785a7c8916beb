"""Pickles subjects for the process that checks them."""

import io
from collections.abc import Sequence
from typing import Any

import cloudpickle

from audioref_conformance.engine.kind import Kind, Subject
from audioref_conformance.engine.registry import kind_names, load_kind
from audioref_conformance.engine.requirement import Requirement


def pickle_subjects(subjects: Sequence[Subject]) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream).dump(list(subjects))
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):
    """An installed kind goes by name, with the requirements that the caller has added to it. Any other goes whole."""

    def reducer_override(self, value: Any) -> Any:
        if not (isinstance(value, Kind) and value.name in kind_names() and load_kind(value.name) is value):
            return super().reducer_override(value)
        requirements = list(value.requirements.values())
        added = [each for each in requirements if each.parts[-1].package != requirements[0].parts[0].package]
        return load_kind, (value.name,), added, None, None, _add_requirements


def _add_requirements(kind: Kind, added: list[Requirement]) -> None:
    kind.requirements |= {requirement.rule.id: requirement for requirement in added}

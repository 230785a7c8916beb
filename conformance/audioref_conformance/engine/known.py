"""The known-failures file: requirements that a subject is known to fail, each with its reason."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import msgspec

from audioref_conformance.engine.errors import UsageError, suggestion
from audioref_conformance.engine.registry import kind_names
from audioref_conformance.engine.requirement import Rule

SCHEMA = 1
_FORM = 'The form is: schema = 1, then for each failure a [[known]] table with subject, id and reason, each = "text"'
_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    subject: _Text
    id: _Text
    reason: _Text


class _File(msgspec.Struct, forbid_unknown_fields=True):
    schema: float
    known: list[_Entry] = []


@dataclass(frozen=True)
class KnownFailure:
    """``subject`` and ``id`` may be globs. ``origin`` names the file and entry, for errors."""

    subject: str
    id: str
    reason: str
    origin: str

    @property
    def is_glob(self) -> bool:
        return any(mark in self.id for mark in "*?[")

    def matches(self, subject: str, requirement_id: str) -> bool:
        return fnmatchcase(requirement_id, self.id) and (subject == self.subject or fnmatchcase(subject, self.subject))


def read_known(path: Path) -> list[KnownFailure]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"can't read the known-failures file {path}: {error.strerror}") from None
    return parse_known(data, path)


def parse_known(data: bytes, path: Path) -> list[KnownFailure]:
    name = f"the known-failures file {path}"
    try:
        document = msgspec.toml.decode(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not TOML, which is UTF-8: {error}") from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{name} is not TOML: {error}. {_FORM}.") from None
    if document.get("schema") != SCHEMA:
        found = f"has schema {document['schema']!r}" if "schema" in document else "has no schema line"
        raise UsageError(f"{name} {found}; this release reads schema {SCHEMA}. {_FORM}.")
    try:
        entries = msgspec.convert(document, _File).known
    except msgspec.ValidationError as error:
        raise UsageError(f"{name}: {error}. {_FORM} that isn't blank.") from None
    return [KnownFailure(e.subject, e.id, e.reason, f"{path}, entry {number}") for number, e in enumerate(entries, 1)]


def check_ids(known: Collection[KnownFailure], ids_by_kind: Mapping[str, Collection[str]]) -> None:
    """Refuse a misspelt id. Ids of installed kinds that this run doesn't use are left for the runs that do."""
    for entry in (entry for entry in known if not entry.is_glob):
        kind = entry.id.partition(".")[0]
        if not (entry.id in ids_by_kind[kind] if kind in ids_by_kind else kind in kind_names()):
            hint = suggestion(entry.id, (id_ for ids in ids_by_kind.values() for id_ in ids))
            raise UsageError(f"{entry.origin}: there is no requirement {entry.id!r}.{hint}")


def known_reason(known: Collection[KnownFailure], subject: str, requirement_id: str, failed: bool) -> str:
    """A glob of ids excuses failures, but doesn't expect every requirement under it to fail."""
    return next((k.reason for k in known if k.matches(subject, requirement_id) and (failed or not k.is_glob)), "")


def ids_by_kind(rules: Iterable[Rule]) -> dict[str, set[str]]:
    """Two targets may add different requirements to one kind."""
    ids: dict[str, set[str]] = {}
    for rule in rules:
        ids.setdefault(rule.id.partition(".")[0], set()).add(rule.id)
    return ids

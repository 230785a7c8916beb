"""The known-failures file: requirements that a subject is known to fail, each with its reason."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.traits import suggestion
from audioref_conformance.kinds import KIND_NAMES

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SCHEMA = 1
_FIELDS = ("subject", "id", "reason")
_FORM = 'The form is: schema = 1, then for each failure a [[known]] table with subject, id and reason, each = "text"'


@dataclass(frozen=True)
class KnownFailure:
    """``subject`` may be a glob. ``origin`` names the file and entry, for errors."""

    subject: str
    id: str
    reason: str
    origin: str


def read_known(path: Path) -> list[KnownFailure]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"can't read the known-failures file {path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"the known-failures file {path} is not TOML: {error}. {_FORM}.") from None
    if document.get("schema") != SCHEMA:
        found = f"has schema {document['schema']!r}" if "schema" in document else "has no schema line"
        raise UsageError(f"the known-failures file {path} {found}; this release reads schema {SCHEMA}. {_FORM}.")
    entries = document.get("known", [])
    if extra := sorted(document.keys() - {"schema", "known"}):
        raise UsageError(f"the known-failures file {path} has the unknown key {extra[0]!r}. {_FORM}.")
    if not isinstance(entries, list):
        raise UsageError(f"the known-failures file {path}: 'known' is not a list of tables. {_FORM}.")
    return [_entry(entry, f"{path}, entry {number}") for number, entry in enumerate(entries, 1)]


def check_ids(known: Collection[KnownFailure], ids_by_kind: Mapping[str, Collection[str]]) -> None:
    """Refuse a misspelt id. Ids of kinds that this run doesn't use are left for the runs that do."""
    for entry in known:
        kind = entry.id.partition(".")[0]
        if kind not in KIND_NAMES or entry.id not in ids_by_kind.get(kind, [entry.id]):
            hint = suggestion(entry.id, (id_ for ids in ids_by_kind.values() for id_ in ids))
            raise UsageError(f"{entry.origin}: there is no requirement {entry.id!r}.{hint}")


def known_reason(known: Collection[KnownFailure], subject: str, requirement_id: str) -> str:
    return next((k.reason for k in known if k.id == requirement_id and fnmatchcase(subject, k.subject)), "")


def _entry(entry: object, origin: str) -> KnownFailure:
    if not isinstance(entry, dict):
        raise UsageError(f"{origin} is {entry!r}, not a table. {_FORM}.")
    if extra := sorted(entry.keys() - _FIELDS):
        raise UsageError(f"{origin} has the unknown key {extra[0]!r}; the keys are {', '.join(_FIELDS)}")
    for name in _FIELDS:
        if not (isinstance(entry.get(name), str) and entry[name].strip()):
            raise UsageError(f"{origin} needs a {name}, as text that isn't blank")
    return KnownFailure(**entry, origin=origin)

"""The installed kinds. Ours and other packages' alike are entry points of the group ``audioref.kinds``."""

import functools
from importlib.metadata import EntryPoint, entry_points

from audioref_conformance.engine.blame import describe
from audioref_conformance.engine.errors import UsageError, suggestion
from audioref_conformance.engine.kind import Kind

GROUP = "audioref.kinds"
_OUR_DISTRIBUTION = "audioref"


@functools.cache
def _entries() -> list[EntryPoint]:
    """Ours come first, so that no plug-in takes their names."""
    entries = sorted(entry_points(group=GROUP), key=lambda entry: (not _is_ours(entry), entry.name, entry.value))
    if not any(map(_is_ours, entries)):
        raise UsageError("audioref's own kinds aren't registered: install it again with pip")
    return entries


def _is_ours(entry: EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == _OUR_DISTRIBUTION


def kind_names() -> list[str]:
    """Found without importing anything."""
    return list(dict.fromkeys(entry.name for entry in _entries()))


def built_in_names() -> list[str]:
    return [entry.name for entry in _entries() if _is_ours(entry)]


def has_plugins() -> bool:
    return not all(map(_is_ours, _entries()))


def check_kind_exists(name: str) -> None:
    if name not in (names := kind_names()):
        raise UsageError(f"there is no kind {name!r}.{suggestion(name, names)} Kinds: {', '.join(names)}")


def load_kind(name: str) -> Kind:
    """Raises ``UsageError`` if there is none of that name, or it is a plug-in that can't be used."""
    check_kind_exists(name)
    return _loaded(next(entry for entry in _entries() if entry.name == name))


def usable_kinds() -> list[Kind]:
    """Every installed kind, but for those that ``load_plugins`` complains of."""
    load_plugins()
    kinds = [load_kind(name) for name in built_in_names()]
    return list(dict.fromkeys([*kinds, *(kind for kind in _plugins() if isinstance(kind, Kind))]))


def load_plugins() -> list[str]:
    """Import every other package's entry point, since any may add requirements to a kind. Gives their problems."""
    return [problem for problem in _plugins() if isinstance(problem, str)]


@functools.cache
def _plugins() -> list[Kind | str]:
    return [_kind_or_problem(entry) for entry in _entries() if not _is_ours(entry)]


def _kind_or_problem(entry: EntryPoint) -> Kind | str:
    try:
        kind = _loaded(entry)
        if kind.name not in kind_names():
            return f"{_named(entry)} gives the kind {kind.name!r}, so its entry point must have that name"
        if load_kind(kind.name) is not kind:
            return f"{_named(entry)} is left out: the name {kind.name!r} is taken by another kind"
    except UsageError as error:
        return str(error)
    return kind


def _loaded(entry: EntryPoint) -> Kind:
    try:
        kind = entry.load()
    except (Exception, SystemExit) as error:
        raise UsageError(f"{_named(entry)} failed to import: {describe(error)}") from None
    if not isinstance(kind, Kind):
        raise UsageError(f"{_named(entry)} is a {type(kind).__name__}, not an ac.Kind")
    return kind


def _named(entry: EntryPoint) -> str:
    return f"the plug-in {entry.name} ({entry.value})"

"""Checks on a saved state, made before any of it is loaded. Whatever is wrong with it is a ``ValueError``."""

from collections.abc import Iterable, Mapping
from typing import Any

from audioref._arguments import check_int


def check_state(state: object, version: int, keys: Iterable[str]) -> None:
    saved = check_fields("state", state).get("version")
    if saved is None or check_saved_int("state['version']", saved) != version:
        raise ValueError(f"state has version {saved!r}; this release reads {version}")
    check_fields("state", state, keys)


def check_fields(name: str, value: object, keys: Iterable[str] = ()) -> Mapping[Any, Any]:
    """``value``, if it is a mapping that holds ``keys``."""
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} must be a dict from state_dict(), got {value!r}")
    if missing := sorted(set(keys) - value.keys()):
        raise ValueError(f"{name} lacks {', '.join(missing)}")
    return value


def check_saved_int(name: str, value: object, minimum: int = 0, maximum: int | None = None) -> int:
    try:
        return check_int(name, value, minimum, maximum)
    except TypeError as error:
        raise ValueError(str(error)) from None


def check_saved_flag(state: object, key: str) -> bool:
    """``state[key]``, which is left out where it is false."""
    value = check_fields("state", state).get(key, False)
    if value not in (False, True):
        raise ValueError(f"state[{key!r}] must be true or false, got {value!r}")
    return bool(value)


def check_settings(saved: object, own: Mapping[str, Any], holder: str) -> None:
    """Refuse a position that was saved under other settings, where it would mean something else."""
    saved = check_fields("state['settings']", saved)
    for name, value in own.items():
        if saved.get(name) != value:
            raise ValueError(f"state was saved with {name}={saved.get(name)!r}, but this {holder} has {name}={value!r}")

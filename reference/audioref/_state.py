"""Checks on a saved state, made before any of it is loaded."""

from collections.abc import Iterable, Mapping
from typing import Any


def check_state(state: object, version: int, keys: Iterable[str]) -> None:
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a dict from state_dict(), got {state!r}")
    if state.get("version") != version:
        raise ValueError(f"state has version {state.get('version')!r}; this release reads {version}")
    if missing := sorted(set(keys) - state.keys()):
        raise ValueError(f"state lacks {', '.join(missing)}")


def check_settings(saved: Mapping[str, Any], own: Mapping[str, Any], holder: str) -> None:
    """Refuse a position that was saved under other settings, where it would mean something else."""
    for name, value in own.items():
        if saved.get(name) != value:
            raise ValueError(f"state was saved with {name}={saved.get(name)!r}, but this {holder} has {name}={value!r}")

"""Finds the user's own line in a stack."""

import functools
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from audioref_conformance.rehearsal.settings import START_VARIABLE

Place = tuple[str, int]

_USER, _LIBRARY, _MACHINERY = range(3)
_OURS = str(Path(__file__).parents[1]) + os.sep
_BUNDLED_SCRIPT = os.path.join(_OURS, "kinds", "run", "script.py")
# Where the rehearsal was started, since a script may change its folder before it starts its ranks.
_START = os.path.join(os.environ.get(START_VARIABLE, os.getcwd()), "")
_PYTHON = sysconfig.get_path("scripts") + os.sep, sysconfig.get_path("stdlib") + os.sep


@functools.cache
def _path_in_library(file: str) -> str | None:
    """Of a file that pip has installed, its path from the folder of the packages."""
    folders = (folder for folder in Path(file).parents if os.path.isabs(file) and _holds_packages(folder))
    return next((str(Path(file).relative_to(folder)) for folder in folders), None)


@functools.cache
def _holds_packages(folder: Path) -> bool:
    is_installed = folder.name.endswith("-packages") or any(folder.glob("*.dist-info"))
    return is_installed and not _START.startswith(f"{folder}{os.sep}")


@functools.cache
def _distance(file: str) -> int:
    """How far a file lies from what the user wrote."""
    if file == _BUNDLED_SCRIPT:
        return _USER
    installed = _path_in_library(file)
    if file.startswith(("<", _OURS)) or (installed or "").startswith("torch/") or file.endswith("/sitecustomize.py"):
        return _MACHINERY
    if installed or "/reference/audioref/" in file:
        return _LIBRARY
    return _MACHINERY if file.startswith(_PYTHON) else _USER


def is_users(file: str) -> bool:
    return _distance(file) == _USER


def is_machinery(file: str) -> bool:
    """Whether it is Python's, torch's or ours."""
    return _distance(file) == _MACHINERY


def frames() -> Iterator[FrameType]:
    """This thread's, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def variables_of(frame: FrameType) -> dict[str, Any]:
    variables = dict(snapshot := frame.f_locals)
    # Before Python 3.13 a function's frame keeps that snapshot, and so the graphs and batches in it.
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if sys.version_info < (3, 13) and is_function and {"locals", "vars"}.isdisjoint(frame.f_code.co_names):
        snapshot.clear()
    return variables


def nearest(places: Iterable[Place], libraries_too: bool = False) -> Place:
    """The innermost place in the user's code; failing that, or if ``libraries_too``, in a library other than torch."""
    found = None
    for place in places:
        distance = _distance(place[0])
        if distance == _USER or (distance == _LIBRARY and libraries_too):
            return place
        if distance == _LIBRARY:
            found = found or place
    return found or ("", 0)


def shown(place: Place) -> str:
    file, line = place
    return (
        f"{_path_in_library(file) or os.path.abspath(file).removeprefix(_START)}:{line}" if file else "an unknown line"
    )


def place_here(libraries_too: bool = False) -> Place:
    return nearest(((frame.f_code.co_filename, frame.f_lineno) for frame in frames()), libraries_too)


def line_here(libraries_too: bool = False) -> str:
    return shown(place_here(libraries_too))

"""Tells an exception in the subject from one in the requirement, and words it without the suite's frames."""

import functools
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from types import CodeType, FrameType
from typing import Any

from audioref_conformance.engine.errors import Interruption, UsageError, Violation
from audioref_conformance.engine.frames import (
    all_frames,
    foreign_frames,
    is_foreign,
    last_suite_frame,
    outside_libraries,
    place,
    where,
)

_SUITE = __name__.partition(".")[0]
_MOST_PARTS = 16
# An iterator, such as a DataLoader's, is an object of its own. A backward pass runs the subject's graph.
_RUN_A_SUBJECTS_WORK = ("__next__", "_engine_run_backward")
_OUR_TOOLS = {"torch", "numpy", "soundfile", "soxr", "av", *sys.stdlib_module_names}


class Boundary:
    """The line between a requirement and its subject: calls of the adapter, and of what the adapter returned.

    Files can't draw it, since one file may hold both. Only types and code are kept, so that nothing is kept alive.

    Attributes:
        crossed: Whether the subject has been called at all.
        gave_none: Whether the adapter's latest call returned None, as one does that lacks a ``return`` on some path.
    """

    def __init__(self) -> None:
        self.crossed = self.gave_none = False
        self._types: set[type] = set()
        self._code: set[CodeType | None] = {Boundary.call.__code__}

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.crossed = True
        returned = function(*args, **kwargs)
        parts = tuple(returned.values()) if type(returned) is dict else returned if type(returned) is tuple else ()
        for part in (returned, *parts[:_MOST_PARTS]):
            self._note(part)
        return returned

    def was_crossed_by(self, error: BaseException) -> bool:
        """Whether ``error`` came out of the subject."""
        return any(self._is_beyond(frame) for frame, _ in traceback.walk_tb(error.__traceback__))

    def _note(self, part: object) -> None:
        if isinstance(part, functools.partial):
            self._note(part.func)
        elif inspect.isfunction(part) or inspect.ismethod(part):
            self._code.add(getattr(part, "__code__", None))
        elif inspect.isgenerator(part):
            self._code.add(part.gi_code)
        # None would match every frame that has no self. What a requirement does with a tensor is its own doing.
        elif part is not None and not hasattr(type(part), "__array__"):
            self._types.add(type(part))

    def _is_beyond(self, frame: FrameType) -> bool:
        code = frame.f_code
        runs_its_work = self.crossed and code.co_name in _RUN_A_SUBJECTS_WORK and is_foreign(code.co_filename)
        return runs_its_work or code in self._code or type(frame.f_locals.get("self")) in self._types


def came_from_other_code(error: BaseException) -> bool:
    """Whether ``error`` passed through code that only a subject can have brought into a bundled requirement."""
    return any(
        is_foreign(frame.f_code.co_filename) and frame.f_globals.get("__name__", "").partition(".")[0] not in _OUR_TOOLS
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def is_bundled(body: Callable[..., Any]) -> bool:
    """Whether a requirement's code is this package's own."""
    return getattr(body, "__module__", "").partition(".")[0] == _SUITE


def describe(error: BaseException) -> str:
    """A violation's own words; for anything else its type, its text and where it was raised."""
    if isinstance(error, Violation | Interruption):
        return str(error)
    text = _shortened(str(error))
    headline = text if isinstance(error, UsageError) else f"{type(error).__name__}: {text}".removesuffix(": ")
    return "\n".join([headline, *where(foreign_frames(error))])


def describe_check_error(error: BaseException, body: Callable[..., Any]) -> str:
    """For an exception of ``body``'s own making."""
    if is_bundled(body):
        return (
            f"a bug in audioref stopped this check, which says nothing about the subject: {describe(error)}\n"
            f"  in the check at {place(last_suite_frame(error))}"
        )
    name = getattr(body, "__name__", body)
    return f"the fault lies with the requirement's code ({name} in {body.__module__}), which raised {describe(error)}"


def cause_of(error: BaseException) -> str:
    """The exception's type and site, which is the same whichever requirement meets it. A violation has none."""
    if isinstance(error, Violation | Interruption):
        return ""
    frames = foreign_frames(error) or all_frames(error)
    # A line in a library can be reached from many of the subject's.
    places = [place(frame) for frame in dict.fromkeys([frames[-1], *outside_libraries(frames)[-1:]])]
    if frames[-1].function == "reraise":
        # A DataLoader worker's frames are only in the text.
        places = [f"{file}:{line}" for file, line in re.findall(r'File "(.*)", line (\d+)', str(error))[-1:]] or places
    return f"{type(error).__name__} at {' from '.join(places)}"


def _shortened(text: str, limit: int = 600) -> str:
    """Both ends, since an error from a DataLoader worker has its point at the end."""
    text = text.strip()
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"

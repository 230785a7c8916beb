"""Tells an exception in the subject from one in the suite, and words it without the suite's frames."""

import linecache
import traceback
from pathlib import Path

from audioref_conformance.engine.errors import Interruption, UsageError, Violation

_SUITE = Path(__file__).parents[1]
_SUBJECT_FILES = {"faults", "reference", "template", "peers"}
_PLUMBING = ("<frozen ", "/importlib/", "/hypothesis/", "/cloudpickle/", "<hypothesis")
_FRAMES_SHOWN = 3


def is_foreign(filename: str) -> bool:
    """Whether a frame belongs to a subject or to a library, and not to the machinery that calls them."""
    path = Path(filename)
    if path.is_relative_to(_SUITE):
        return not _SUBJECT_FILES.isdisjoint(path.relative_to(_SUITE).with_suffix("").parts)
    return filename != "<string>" and not any(mark in filename for mark in _PLUMBING)


def blames_subject(error: BaseException) -> bool:
    """An exception that never left the suite's own code is no evidence against the subject."""
    return isinstance(error, Violation) or bool(_foreign_frames(error))


def describe(error: BaseException) -> str:
    """A violation's own words; for anything else its type, its text and where the subject raised it."""
    if isinstance(error, Violation | Interruption):
        return str(error)
    text = _shortened(str(error))
    headline = text if isinstance(error, UsageError) else f"{type(error).__name__}: {text}".removesuffix(": ")
    return "\n".join([headline, *where(_foreign_frames(error))])


def describe_suite_error(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"the suite couldn't use what the subject gave it ({describe(error)}, in {frame.name}). "
        "Compare the adapter with `audioref explain KIND`; if it keeps that contract, this is a bug in audioref."
    )


def where(frames: list[tuple[str, int]]) -> list[str]:
    """Lines that show the innermost frames, and the innermost one outside installed libraries."""
    own = [frame for frame in frames if "-packages" not in frame[0] and "/lib/python3" not in frame[0]]
    shown = dict.fromkeys(own[-1:] + frames[-_FRAMES_SHOWN:])
    return [
        f"  at {file.rpartition('-packages/')[2]}:{line}: {linecache.getline(file, line).strip()}".removesuffix(": ")
        for file, line in sorted(shown, key=frames.index)
    ]


def _foreign_frames(error: BaseException) -> list[tuple[str, int]]:
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return [frame for frame in frames if is_foreign(frame[0])]


def _shortened(text: str, limit: int = 600) -> str:
    return text.strip() if len(text) <= limit else f"{text[:limit].strip()}…"

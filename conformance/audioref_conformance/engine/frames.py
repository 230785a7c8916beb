"""Which frames of a stack are worth showing, and how they are shown."""

import importlib.util
import linecache
import sysconfig
import traceback
from pathlib import Path
from typing import NamedTuple

_SUITE = Path(__file__).parents[1]
_BUNDLED_SUBJECTS = {"faults", "reference", "template", "peers"}
_SHOWN = 3


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec is not None
    return Path(str(spec.origin)).parent


_MACHINERY = [_folder_of(package) for package in ("importlib", "hypothesis", "cloudpickle")]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def is_foreign(file: str) -> bool:
    """Whether a frame may belong to a subject or its libraries, and not to the machinery that calls them."""
    path = Path(file)
    if path.is_relative_to(_SUITE):
        return not _BUNDLED_SUBJECTS.isdisjoint(path.relative_to(_SUITE).with_suffix("").parts)
    generated = file == "<string>" or file.startswith(("<frozen ", "<hypothesis"))
    # Under simulated devices every call into torch passes through these.
    dispatches = file.endswith(("/torch/overrides.py", "/torch/_ops.py"))
    return not (generated or dispatches) and not any(path.is_relative_to(folder) for folder in _MACHINERY)


def all_frames(error: BaseException) -> list[Frame]:
    """Outermost first, as all lists of frames here."""
    return [Frame(f.f_code.co_filename, line, f.f_code.co_name) for f, line in traceback.walk_tb(error.__traceback__)]


def foreign_frames(error: BaseException) -> list[Frame]:
    return [frame for frame in all_frames(error) if is_foreign(frame.file)]


def last_suite_frame(error: BaseException) -> Frame:
    return [frame for frame in all_frames(error) if Path(frame.file).is_relative_to(_SUITE)][-1]


def outside_libraries(frames: list[Frame]) -> list[Frame]:
    return [f for f in frames if "-packages/" not in f.file and not Path(f.file).is_relative_to(_STANDARD_LIBRARY)]


def where(frames: list[Frame]) -> list[str]:
    """Lines that show the innermost frames, and the innermost one outside installed libraries."""
    shown = sorted(dict.fromkeys(outside_libraries(frames)[-1:] + frames[-_SHOWN:]), key=frames.index)
    return [f"  at {place(f)}: {linecache.getline(f.file, f.line).strip()}".removesuffix(": ") for f in shown]


def place(frame: Frame) -> str:
    return f"{frame.file.rpartition('-packages/')[2]}:{frame.line}"


def entry_of(frames: list[Frame]) -> str:
    """Words for the function through which the subject was entered. In a loop the line varies, and this doesn't."""
    first = (outside_libraries(frames) or frames)[:1]
    return "".join(f" in {frame.function} ({Path(frame.file).name})" for frame in first)

"""Where the time goes, from pyinstrument's samples of the call stack."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyinstrument

from audioref_benchmarks.measure import Measure
from audioref_conformance.engine.frames import Frame, is_foreign, outside_libraries, place

_PACKAGE = Path(__file__).parents[1]
_MOST_FUNCTIONS, _LEAST_SHARE = 5, 0.02


def profile(work: Callable[[], object]) -> list[dict[str, Any]]:
    """The costliest functions first: each one's ``function``, ``place`` and ``share`` of the time.

    Time in a library counts towards the user's function that called it. ``mostly_in`` then names the call.
    """
    with pyinstrument.Profiler(async_mode="disabled") as profiler:
        work()
    root = profiler.last_session and profiler.last_session.root_frame()
    if not root:
        return []
    seconds: dict[Frame, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for stack, own_seconds in _stacks(root, []):
        if stack and not any(frame.function == Measure.alive.__qualname__ for frame in stack):
            owner = _owner(stack)
            callees = stack[stack.index(owner) + 1 :]
            seconds[owner][callees[0].function if callees else ""] += own_seconds
    total = sum(sum(calls.values()) for calls in seconds.values())
    ranked = sorted(seconds, key=lambda owner: -sum(seconds[owner].values()))[:_MOST_FUNCTIONS]
    entries = [_entry(owner, seconds[owner], total) for owner in ranked]
    return [entry for entry in entries if entry["share"] >= _LEAST_SHARE]


def _stacks(node: Any, callers: list[Frame]) -> Iterator[tuple[list[Frame], float]]:
    """Each stack below ``node``, outermost first, with the seconds that were spent at its top."""
    stack = callers
    if not node.is_synthetic:
        name = f"{node.class_name}.{node.function}" if node.class_name else node.function
        stack = [*callers, Frame(node.file_path or "", node.line_no or 0, name)]
    yield stack, max(0.0, node.time - sum(child.time for child in node.children))
    for child in node.children:
        yield from _stacks(child, stack)


def _owner(stack: list[Frame]) -> Frame:
    """The innermost function of the user's; or else, if it is all libraries, the innermost in Python."""
    in_files = [frame for frame in stack if Path(frame.file).suffix == ".py" and frame.function[0] != "<"]
    subjects = [frame for frame in in_files if is_foreign(frame.file) and not Path(frame.file).is_relative_to(_PACKAGE)]
    return (outside_libraries(subjects) or in_files or stack)[-1]


def _entry(owner: Frame, calls: dict[str, float], total: float) -> dict[str, Any]:
    callee, seconds = max(calls, key=calls.__getitem__), sum(calls.values())
    entry = {"function": owner.function, "place": place(owner), "share": seconds / total}
    return entry | {"mostly_in": callee} if callee and calls[callee] > seconds / 2 else entry


def describe_profile(entries: list[dict[str, Any]]) -> list[str]:
    return [
        f"{entry['share']:.0%} in {entry['function']} ({entry['place']})"
        + (f", mostly calling {entry['mostly_in']}" if "mostly_in" in entry else "")
        for entry in entries
    ]

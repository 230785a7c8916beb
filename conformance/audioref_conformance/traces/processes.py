"""How the loop's processes start: real ranks build in turn, and workers are forked unless something else is asked."""

import contextlib
import multiprocessing
import re
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from audioref_conformance.engine.errors import Skipped
from audioref_conformance.engine.trial import Trial

_POLL_SECONDS = 0.005
_CLOCK_SECONDS = 0.25
# The functions of torch.distributed that wait for other ranks.
_COLLECTIVE = re.compile(r"barrier|broadcast|gather|reduce|scatter|all_to_all|send|recv|new_\w*group")


@contextlib.contextmanager
def in_turn(trial: Trial[Any], folder: Path) -> Iterator[None]:
    """Adapters write manifests, perhaps all to one place, so the ranks build in turn, and read when all have built.

    A rank's turn lasts until its block ends, or until it waits for the others in a collective.
    """
    folder.mkdir(exist_ok=True)
    turns = [folder / str(rank) for rank in range(trial.world_size)]
    _wait_for(trial, turns[: trial.rank])
    has_built = threading.Event()
    watcher = threading.Thread(target=_end_turn, args=(turns[trial.rank], threading.get_ident(), has_built))
    watcher.start()
    try:
        yield
    finally:
        has_built.set()
        watcher.join()
    _wait_for(trial, turns)


def _end_turn(turn: Path, builder: int, has_built: threading.Event) -> None:
    while not (has_built.wait(_POLL_SECONDS) or _is_in_collective(builder)):
        pass
    turn.touch()


def _is_in_collective(thread: int) -> bool:
    return any(
        frame.f_globals.get("__name__") == "torch.distributed.distributed_c10d"
        and _COLLECTIVE.search(frame.f_code.co_name)
        for frame, _ in traceback.walk_stack(sys._current_frames()[thread])
    )


def _wait_for(trial: Trial[Any], turns: list[Path]) -> None:
    """A rank may wait for the others in a way that can't be seen, so they go on before that would count as a hang."""
    for turn in turns:
        deadline = time.monotonic() + 0.75 * trial.options.example_seconds
        while not turn.exists() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if turn.exists():
            trial.restart_clock()


def usual_start_method() -> str:
    """Workers are forked, whatever this platform's default, unless the user's code has chosen another way.

    Then they come from a server that has imported torch. As under spawn, they get their dataset by pickle and import
    the user's modules anew, but they don't take seconds to start in every epoch.
    """
    return "fork" if multiprocessing.get_start_method(allow_none=True) in (None, "fork") else "forkserver"


def other_start_methods(trial: Trial[Any]) -> tuple[str, ...]:
    """The ways to start a worker without forking this process, as far as the profile has time for them."""
    if trial.profile == "quick":
        raise Skipped("starting one takes seconds, which the quick profile doesn't spend")
    return ("forkserver", "spawn") if trial.profile == "thorough" else ("forkserver",)


@contextlib.contextmanager
def starting_workers_by(trial: Trial[Any], method: str) -> Iterator[None]:
    chosen = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_forkserver_preload([__name__, *trial.subject.kind.preload])
    multiprocessing.set_start_method(method, force=True)
    try:
        if method == "forkserver":
            _await_fork_server(trial)
        yield
    finally:
        multiprocessing.set_start_method(chosen, force=True)


def _await_fork_server(trial: Trial[Any]) -> None:
    """The server's import of torch is slow on a network disk, and none of the subject's time."""
    idle = multiprocessing.Process()
    with ThreadPoolExecutor(1) as thread:
        start = thread.submit(idle.start)
        while not wait([start], _CLOCK_SECONDS).done:
            trial.restart_clock()
    start.result()
    idle.join()

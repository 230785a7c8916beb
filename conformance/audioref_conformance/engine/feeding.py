"""How many workers a training step needs, for ``bench`` and ``rehearse`` alike."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from audioref_conformance.engine.figures import duration, number

# A rate within this share of the one that is needed confirms it.
_SLACK = 0.15
_SCHEDULER_STATS = Path("/proc/thread-self/schedstat")
_HAS_SCHEDULER_STATS = _SCHEDULER_STATS.exists()


def blocked_seconds() -> float:
    """A clock that runs while this thread sleeps or waits for I/O. Outside Linux, also while it waits for a core."""
    ready = int(_SCHEDULER_STATS.read_bytes().split()[1]) / 1e9 if _HAS_SCHEDULER_STATS else 0.0
    return time.perf_counter() - time.thread_time() - ready


class Costs(NamedTuple):
    """Seconds for each batch.

    Attributes:
        main_cpu: The CPU time of the thread that takes the batches.
        main_blocked: How long it sleeps or waits for I/O. Waiting for workers doesn't count.
        helpers_cpu: The CPU time of the workers, and of any other threads.
    """

    main_cpu: float
    main_blocked: float
    helpers_cpu: float


class Split(NamedTuple):
    """Seconds for each batch, in the main process and in a worker. ``io`` is the part of the latter that is blocked."""

    main: float
    worker: float
    io: float


def split_work(alone: Costs, with_workers: Costs) -> Split:
    """What is blocked without workers, and no longer blocks the main process with them, has moved to the workers."""
    main = with_workers.main_cpu + with_workers.main_blocked
    io = max(0.0, alone.main_blocked - alone.helpers_cpu - with_workers.main_blocked)
    # Workers that run ahead of a slow main process do some of their work before their clocks are read.
    return Split(main, max(with_workers.helpers_cpu + io, alone.main_cpu + alone.main_blocked - main), io)


def workers_needed(split: Split, step: float) -> tuple[int | None, str]:
    """For a step of so many seconds, or None if no number is enough; and the same in words, to follow a name."""
    goal = f"a {number(1000 * step)} ms step"
    if split.main > step:
        return None, (
            f"starves {goal}, and no number of workers is enough: "
            f"the main process itself spends {duration(split.main)} on each batch"
        )
    needed = max(1, math.ceil(split.worker / step))
    waiting = f", {duration(split.io)} of it asleep or waiting for I/O" if split.io > split.worker / 4 else ""
    return needed, (
        f"needs {needed} worker{'s' * (needed > 1)} for {goal}, "
        f"since a batch takes a worker {duration(split.worker)}{waiting}"
    )


def advise(split: Split, step: float, cores: int, seconds_by_workers: Mapping[int, float]) -> tuple[int | None, str]:
    """As ``workers_needed``, and says where the measured times from batch to batch don't confirm it."""
    needed, words = workers_needed(split, step)
    if needed is None:
        return None, words
    tried = [seconds for workers, seconds in seconds_by_workers.items() if workers >= needed]
    if needed > cores:
        return needed, f"{words}; that is an estimate, as this machine has only {cores} core{'s' * (cores > 1)}"
    if not tried:
        return needed, f"{words}; that is an estimate from fewer workers"
    if min(tried) > step * (1 + _SLACK):
        return needed, (
            f"{words}; that is an estimate, as a batch came only every {duration(min(tried))} here: "
            "this machine is busy, or the workers hold each other up"
        )
    return needed, words

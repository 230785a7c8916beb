"""How many workers a training step needs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from audioref_conformance.report.pages.timings import duration, number
from audioref_conformance.report.pages.verdicts import counted

# A rate within this share of the one that is needed confirms it.
_SLACK = 0.15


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


def advise(split: Split, step: float, cores: int, seconds_by_workers: Mapping[int, float]) -> tuple[int | None, str]:
    """The workers needed, or None if no number is enough; and the same in words, to follow the subject's name.

    Args:
        step: The seconds of one training step.
        seconds_by_workers: The measured time from batch to batch.
    """
    goal = f"a {number(1000 * step)} ms step"
    if split.main > step:
        return None, (
            f"starves {goal}, and no number of workers is enough: "
            f"the main process itself spends {duration(split.main)} on each batch"
        )
    needed = max(1, math.ceil(split.worker / step))
    waiting = f", {duration(split.io)} of it asleep or waiting for I/O" if split.io > split.worker / 4 else ""
    words = (
        f"needs {counted(needed, 'worker')} for {goal}, since a batch takes a worker {duration(split.worker)}{waiting}"
    )
    tried = [seconds for workers, seconds in seconds_by_workers.items() if workers >= needed]
    if needed > cores:
        return needed, f"{words}; that is an estimate, as this machine has only {counted(cores, 'core')}"
    if not tried:
        return needed, f"{words}; that is an estimate from fewer workers"
    if min(tried) > step * (1 + _SLACK):
        return needed, (
            f"{words}; that is an estimate, as a batch came only every {duration(min(tried))} here: "
            "this machine is busy, or the workers hold each other up"
        )
    return needed, words

"""Reads a loader as fast as it goes, for a few seconds."""

import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

from audioref_benchmarks.feeding.loaders import Loader
from audioref_benchmarks.feeding.usage import Helpers, Waits
from audioref_conformance import AdapterError
from audioref_conformance.engine.feeding import Costs, blocked_seconds

_FEWEST_GAPS = 3
_SECONDS_BETWEEN_SAMPLES = 0.02


@dataclass
class Reading:
    """All in seconds.

    Attributes:
        starts: The wait for each epoch's first batch. A later one includes the end of the epoch before.
        gaps: From batch to batch, once every worker has given its first.
        usage: The number of batches that were accounted for, and then the sum of each field of ``Costs`` over them.
    """

    starts: list[float] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)
    usage: np.ndarray = field(default_factory=lambda: np.zeros(4))

    @property
    def stall(self) -> float:
        """What an epoch's first batch takes beyond any other."""
        return max(0.0, statistics.median(self.starts[1:]) - statistics.mean(self.gaps))

    @property
    def costs(self) -> Costs:
        return Costs(*(self.usage[1:] / self.usage[0]).clip(0).tolist())

    def rounds(self) -> list[float]:
        """The mean gap in each of a few stretches. Single gaps mislead: workers' batches come in bursts."""
        stretches = np.array_split(self.gaps, min(5, max(1, len(self.gaps) // 16)))
        return [float(stretch.mean()) for stretch in stretches]


def read(loader: Loader, seconds: float, alive: Callable[[], None]) -> Reading:
    reading, waits = Reading(), Waits()
    with waits.counted():
        last = time.perf_counter()
        for epoch in itertools.count():
            last = _read_epoch(loader, epoch, reading, waits, last, seconds, alive)
            if _is_enough(reading, loader, seconds):
                break
        if len(reading.starts) == 1:
            # The epoch outlasted the reading, so the next is started early.
            time.sleep(min(loader.read_ahead * statistics.mean(reading.gaps), seconds))
            began = time.perf_counter()
            for _ in loader.epoch(1):
                reading.starts.append(time.perf_counter() - began)
                break
    return reading


def _is_enough(reading: Reading, loader: Loader, seconds: float) -> bool:
    has_gaps = len(reading.gaps) >= _FEWEST_GAPS * max(1, loader.workers)
    return has_gaps and sum(reading.gaps) + sum(reading.starts[1:]) >= seconds


def _read_epoch(
    loader: Loader, epoch: int, reading: Reading, waits: Waits, last: float, seconds: float, alive: Callable[[], None]
) -> float:
    """``last`` is when the batch before came. Returns when this epoch's last came."""
    lead, count = max(1, loader.workers), 0

    def usage() -> np.ndarray:
        blocked = blocked_seconds() - (waits.seconds if loader.workers else 0)
        return np.array([count, time.thread_time(), blocked, helpers.cpu_seconds()])

    for _ in loader.epoch(epoch):
        count += 1
        now = time.perf_counter()
        if count == 1:
            reading.starts.append(now - last)
        if count > lead:
            reading.gaps.append(now - last)
        last = now
        if count <= lead:
            alive()
        if count == lead:
            helpers = Helpers()
            sample, sampled_at = usage(), 0.0
        # Workers may be gone once the epoch has ended, so their clocks are read as it goes.
        elif count > lead and now - sampled_at > _SECONDS_BETWEEN_SAMPLES:
            before, sample, sampled_at = sample, usage(), now
            reading.usage += sample - before
            alive()
            if _is_enough(reading, loader, seconds):
                break
    if not count:
        raise AdapterError(f"epoch {epoch} has no batches")
    if count <= lead:
        pytest.skip(f"num_workers={loader.workers}, since an epoch has too few batches to show a steady rate")
    return last


def worker_memory(loader: Loader, alive: Callable[[], None]) -> float | None:
    """MiB. Apart from the timing, since asking stops a process for a while."""
    batches = loader.epoch(0)
    for _ in itertools.islice(batches, loader.workers + 1):
        alive()
    return Helpers().private_mib()

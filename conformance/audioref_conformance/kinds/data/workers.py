"""Reads a dataset or a store in real DataLoader workers."""

import functools
import itertools
import multiprocessing
import sys
import time
from collections.abc import Iterator
from multiprocessing.synchronize import Barrier
from types import FrameType
from typing import Any

from torch.utils.data import DataLoader

from audioref_conformance.kinds.toolkit import Trial
from audioref_conformance.traces.processes import starting_workers_by

WORKERS = 2
# A race between a seek and its read is a matter of microseconds. A pause there lets the other worker in, unless the
# subject holds a lock. It is only what a busy machine does now and then.
_PAUSE_SECONDS = 0.002
_MOST_PAUSES = 100


def in_workers(trial: Trial[Any], method: str, dataset: Any, workers: int = WORKERS, **options: Any) -> Iterator[Any]:
    """The batches of a DataLoader with ``options``. Forked workers share open files, so they are made to race."""
    if method == "fork":
        options["worker_init_fn"] = functools.partial(_race, multiprocessing.get_context("fork").Barrier(workers))
    with starting_workers_by(trial, method):
        return trial.enter(iter, DataLoader(dataset, num_workers=workers, **options))


def _race(start: Barrier, worker: int) -> None:
    pauses = itertools.count(1)

    def pause_after_seeks(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_return" and function.__name__.endswith("seek"):
            time.sleep(_PAUSE_SECONDS)
            if next(pauses) == _MOST_PAUSES:
                sys.setprofile(None)

    start.wait()
    sys.setprofile(pause_after_seeks)

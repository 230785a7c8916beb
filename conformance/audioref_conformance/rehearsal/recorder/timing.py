"""Times each training loader's batches, in a forked copy of rank 0 that is outside the recorder and the simulation.

The copy stands for one worker. It draws its own indices, so the time doesn't depend on where passes are cut.
"""

import contextlib
import inspect
import itertools
import os
import select
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils import worker
from torch.utils.data.dataloader import _DatasetKind

from audioref_conformance.engine.feeding import Split, blocked_seconds
from audioref_conformance.rehearsal.events import BatchTimed, LoaderFacts, Probed
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function
from audioref_conformance.rehearsal.recorder.training_loaders import trained_on

_FEWEST_BATCHES, _MOST_BATCHES, _SECONDS, _LONGEST_WAIT = 4, 64, 2.0, 60
_COLLECTIVES = ("allreduce", "allgather", "_allgather_base", "broadcast", "barrier", "gather", "scatter")


@trained_on.listen
def _time_loader(facts: LoaderFacts, loader: DataLoader) -> None:
    with _offsets_kept():
        _in_a_copy(_time_batches, facts.number, loader)


@contextlib.contextmanager
def _offsets_kept() -> Iterator[None]:
    """A copy shares its place in each open file with the original."""
    offsets = {}
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            if not os.read(descriptor, 0) and descriptor > 2:  # Only those that can be read.
                offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    yield
    for descriptor, offset in offsets.items():
        with contextlib.suppress(OSError):
            os.lseek(descriptor, offset, os.SEEK_SET)


def _in_a_copy(work: Callable[..., None], *args: Any) -> None:
    parent, (ended, held) = os.getpid(), os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of forking with threads.
        copy = os.fork()
    if not copy:
        try:
            tell.speak_for_parent(parent, BatchTimed)
            work(*args)
        finally:
            os.write(held, b".")
            os._exit(0)
    os.close(held)
    for _ in range(_LONGEST_WAIT):
        if select.select([ended], [], [], 1)[0]:
            break
        tell(Probed())
    os.close(ended)
    os.kill(copy, signal.SIGKILL)
    os.waitpid(copy, 0)


def _time_batches(number: int, loader: DataLoader) -> None:
    torch.set_num_threads(1)
    torch.nn.Module.__call__ = inspect.unwrap(torch.nn.Module.__call__)  # type: ignore[method-assign]
    for name in _COLLECTIVES:
        setattr(torch.distributed.ProcessGroup, name, _refuse_collective)
    began = time.monotonic()
    try:
        for count, split in enumerate(itertools.islice(_splits(loader), _MOST_BATCHES), 1):
            tell(BatchTimed(number, split))
            if count >= _FEWEST_BATCHES and time.monotonic() - began > _SECONDS:
                break
    except Exception as error:
        tell(BatchTimed(number, None, f"{error!r:.200}"))


def _refuse_collective(*args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError("it needs the other ranks")


def _splits(loader: DataLoader) -> Iterator[Split]:
    """For each batch, epoch after epoch. The sampler's time is the main process's."""
    if loader.num_workers:
        worker._worker_info = worker.WorkerInfo(id=0, num_workers=loader.num_workers, seed=0, dataset=loader.dataset)
        if loader.worker_init_fn:
            loader.worker_init_fn(0)
    for _ in range(_MOST_BATCHES):
        how = loader._auto_collation, loader.collate_fn, loader.drop_last
        fetcher = _DatasetKind.create_fetcher(loader._dataset_kind, loader.dataset, *how)
        fetch, indices = inspect.unwrap(type(fetcher).fetch), iter(loader._index_sampler)
        with contextlib.suppress(StopIteration):
            while True:
                index, sampling, _ = _timed_call(next, indices)
                yield Split(sampling, *_timed_call(fetch, fetcher, index)[1:])


def _timed_call(function: Function, *args: Any) -> tuple[Any, float, float]:
    """With its seconds, and those of them in which it was blocked. Waiting for a core doesn't count."""
    blocked, cpu = blocked_seconds(), time.thread_time()
    result = function(*args)
    cpu, blocked = time.thread_time() - cpu, max(0.0, blocked_seconds() - blocked)
    return result, cpu + blocked, blocked

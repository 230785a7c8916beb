"""Tells of each batch that the script gets."""

import gc
import weakref
from collections import deque
from typing import Any

from torch import Tensor

from audioref_conformance.rehearsal.events import Fetched, Workers
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import moments, passes
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.passes import Pass
from audioref_conformance.rehearsal.recorder.tensors import quick_digest, tensors_in, values_of

_WATCHED_UPDATES = 4

_batches: deque[tuple[int, weakref.ref[Tensor]]] = deque(maxlen=64)


@moments.fetch_ended.listen
def _tell_of_batch(this_pass: Pass, batch: Any) -> None:
    if this_pass.fetched == 1 and (workers := getattr(this_pass.iterator(), "_workers", None)):
        tell(Workers(this_pass.number, tuple(worker.pid for worker in workers)))
    indices = this_pass.order[this_pass.fetched - 1] if this_pass.fetched <= len(this_pass.order) else ()
    largest = max(tensors_in(batch), key=Tensor.numel, default=None)
    rows = () if largest is None or largest.ndim < 2 or largest.is_sparse else tuple(map(_row_digest, largest[:256]))
    tell(Fetched(this_pass.number, indices, rows, _kept_batches(this_pass, largest)))
    if this_pass.fetched == this_pass.facts.batches and not this_pass.limit:
        passes.tell_order(this_pass, whole=True)  # Trainers that know the length never ask for the end.


def _row_digest(row: Tensor) -> int:
    """0 for a row that is too plain to tell its item by, such as silence."""
    values = values_of(row)
    return quick_digest(row) if len(values[:: len(values) // 64 | 1].unique()) >= 8 else 0


def _kept_batches(this_pass: Pass, largest: Tensor | None) -> int:
    """How many of the latest updates have left a batch in memory. Marks this one."""

    def count() -> int:
        watched = range(run.updates - _WATCHED_UPDATES, run.updates)
        return len({update for update, batch in _batches if update in watched and batch() is not None})

    if count() == _WATCHED_UPDATES:
        gc.collect()
    kept = count()
    if largest is not None and this_pass.trained and this_pass.facts.batch_size and largest._base is None:
        _batches.append((run.updates, weakref.ref(largest)))
    return kept

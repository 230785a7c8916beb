"""Too little data for a batch."""

import itertools
import warnings

from audioref_conformance.kinds.data.training_loop.driver import SHARED, Loop
from audioref_conformance.kinds.toolkit import expect
from audioref_conformance.traces.recording import Setup, Start, on_each_rank


@SHARED.should()
def rejects_empty(loop: Loop) -> None:
    """Where there is too little data to give each rank a batch, that is an error or a warning.

    A run over a small set, such as for validation, does nothing or waits for ever, and doesn't say why.
    """
    for size in dict.fromkeys([2 * loop.batch_size - 2 or 1, 1]):
        loop.trial.begin(f"size={size}")
        _expect_complaint(loop, loop.setup(loop.layout(2, 0), size))


def _expect_complaint(loop: Loop, setup: Setup) -> None:
    for rank, complaints in enumerate(on_each_rank(loop.trial, setup, _first_step)):
        if complaints is not None:
            # A warning that ample data draws too, as of pinned memory, says nothing of this.
            usual = complaints and on_each_rank(loop.trial, loop.setup(setup.layout), _first_step, True)[rank]
            found = f"with batch_size={setup.batch_size}, rank {rank} of {setup.layout.ranks} gets no batch"
            expect(complaints - (usual or set()), f"{found}, and nothing says so")


def _first_step(start: Start, always: bool = False) -> set[str] | None:
    """The warnings that it gives; but unless ``always``, None if there is a batch. None too if it raises."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            batches = list(itertools.islice(start().batches(0), 1))
        except Exception:
            return None
    return {str(warning.message) for warning in caught} if always or not batches else None

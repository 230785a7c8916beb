"""How the data is shared out over ranks and workers."""

import itertools
import warnings

from audioref_conformance import laws
from audioref_conformance.kinds.data.training_loop.driver import SHARED, Loop
from audioref_conformance.kinds.toolkit import NotApplicable, expect
from audioref_conformance.traces.recording import Start, on_each_rank


@SHARED.must()
@laws.DISJOINT
def disjoint(loop: Loop) -> None:
    loop.need_each_once()
    loop.judge_each(lambda trace: laws.epochs_are_disjoint(loop.by_item(trace), loop.traits.tail), loop.traces())


@SHARED.must()
@laws.COVERS
def covers(loop: Loop) -> None:
    """A tail is less than a batch for each rank, or for each worker of a stream. A stream that is dealt whole shards
    may also lose those that don't go round.
    """
    loop.need_each_once()
    loop.judge_each(lambda trace: laws.epochs_cover(loop.by_item(trace), loop.held_out), loop.traces())


@SHARED.must(applies={"tail": ["pad", "drop"], "sharded": [True]})
@laws.EQUAL_STEPS
def equal_steps(loop: Loop) -> None:
    loop.judge_each(laws.epochs_have_equal_steps, loop.traces(lambda layout: layout.ranks > 1))


@SHARED.must()
@laws.RANKS_DIFFER
def ranks_differ(loop: Loop) -> None:
    """Nor do two workers."""
    if not loop.why_items_repeat():
        raise NotApplicable("an epoch reads each item once, which is for `disjoint`")
    # Repeated augmentation may give a few ranks copies of the same items. Real processes are too dear for five.
    layouts = dict.fromkeys(loop.layout(3 if loop.in_process_group else 5, workers) for workers in (0, 2))
    setups = (loop.setup(layout, 2 * loop.usual_size(layout)) for layout in layouts)
    loop.judge_each(laws.readers_differ, (loop.trace(setup, 1) for setup in setups))


@SHARED.should(pinned=lambda loop: [{"size": 2 * loop.batch_size - 2 or 1}, {"size": 1}])
def rejects_empty(loop: Loop, size: int) -> None:
    """Where there is too little data to give each rank a batch, that is an error or a warning.

    A run over a small set, such as for validation, does nothing or waits for ever, and doesn't say why.
    """
    setup = loop.setup(loop.layout(2, 0), size)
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

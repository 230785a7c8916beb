"""Stopping and going on."""

import copy
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from audioref_conformance import laws
from audioref_conformance.kinds.data.sampling.restarting import need_state
from audioref_conformance.kinds.data.training_loop.driver import SHARED, Loop
from audioref_conformance.kinds.toolkit import NotApplicable, Trial, expect
from audioref_conformance.traces import Row
from audioref_conformance.traces.cache import remembered
from audioref_conformance.traces.recording import Setup, Start, on_each_rank, read_batches

Batches = list[Sequence[Row]]
# The run goes on for this many batches after its last restart.
_BATCHES_AFTER = 8


@SHARED.must()
@laws.RESUMES
def resumes(loop: Loop) -> None:
    """It is stopped within an epoch, between two, and with batches prefetched. With `resumes_draws`, the random draws
    must be the same too. One whose `state_dict` always raises, as with a stateful mode that is off, has no state.
    """
    expect_resumption(loop, loop.plainest, lambda steps: [1, 3, steps, steps + 2])
    expect_resumption(loop, loop.setup(loop.layout(2, 2)), lambda steps: [2 * steps - 5])


@remembered
def _need_state_once(trial: Trial[Any], setup: Setup) -> None:
    on_each_rank(trial, setup, _need_state)


def _need_state(start: Start) -> None:
    script = start()
    need_state(script.loader, lambda _: script.batches(0))


def expect_resumption(loop: Loop, setup: Setup, stops: Callable[[int], list[int]]) -> None:
    """``stops(batches in the first epoch)`` are the numbers of batches after which the run is saved and restarted."""
    _need_state_once(loop.trial, loop.plainest)
    trace = loop.trace(setup)
    steps = [len(epochs[0].batches) for epochs in trace.ranks]
    if min(steps) < 4:
        raise NotApplicable(f"an epoch over {len(setup.data)} items has too few batches to stop in")
    # A run that never gets to a second epoch is stopped as if one began after a few batches.
    if len(trace.epochs) < 2 or not trace.ended:
        steps = [4] * len(steps)
    on_each_rank(loop.trial, setup, _resume, setup, [stops(count) for count in steps])


def _resume(start: Start, setup: Setup, stops_by_rank: list[list[int]]) -> None:
    first = start()
    # Ranks that take turns differ only in their number, and starting workers for each would double the time.
    if first.workers and not setup.in_process_group and first.rank < setup.layout.ranks - 1:
        return
    trial, stops, unused = first.trial, stops_by_rank[first.rank], [first]

    def run(checkpoint: Any, done: int, stop: int | None) -> tuple[Batches, Any]:
        script = unused.pop() if unused else start()
        first_epoch, state = checkpoint or (0, None)
        if checkpoint:
            trial.enter(script.loader.load_state_dict, state)
        batches: Batches = []
        wanted = stops[-1] + _BATCHES_AFTER - done
        for epoch in range(first_epoch, 1 if script.is_spent_by_one_epoch else 4):
            if epoch > first_epoch and not trial.traits.resumes_draws:
                script.seed_generators(epoch)  # The global generators are then for the script to restore.
            for batch in itertools.islice(read_batches(script, setup.data, epoch), wanted - len(batches)):
                batches.append(batch)
                if done + len(batches) == stop:
                    checkpoint = epoch, trial.enter(copy.deepcopy, script.loader.state_dict())
            if len(batches) == wanted:
                break
            # That was the epoch's last batch, so a script saves outside the loop.
            if done + len(batches) == stop:
                checkpoint = epoch + 1, trial.enter(copy.deepcopy, script.loader.state_dict())
        return batches, checkpoint

    laws.resumes(run, stops, functools.partial(_expect_same, trial.traits.resumes_draws))


def _expect_same(with_draws: bool, got: Batches, expected: Batches, resumed: str) -> None:
    items, expected_items = ([[row.item for row in batch] for batch in each] for each in (got, expected))
    laws.same_steps(items, expected_items, resumed)
    for row, unbroken in zip(itertools.chain(*got), itertools.chain(*expected), strict=True) if with_draws else ():
        other = [source.name for source, draw in row.draws.items() if draw != unbroken.draws.get(source)]
        expect(not other, f"{resumed}, item {row.item} comes in its place but with other draws from {', '.join(other)}")

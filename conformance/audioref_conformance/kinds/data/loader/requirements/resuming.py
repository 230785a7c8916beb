"""Stopping and going on."""

import copy
import functools
from typing import Any

from hypothesis import assume, strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.data.loader.contract import KIND
from audioref_conformance.kinds.data.loader.runs import Epoch, Script, Setup, all_rows, item_lists, on_each_rank
from audioref_conformance.kinds.data.loader.traits import LoaderTrial
from audioref_conformance.kinds.data.restarting import need_state
from audioref_conformance.kinds.toolkit import expect

_STEPS, _EPOCHS = 4, 3


@KIND.must(
    given={
        "world_size": st.just(1),
        "workers": st.none(),
        "stops": st.sets(st.integers(1, 2 * _STEPS), min_size=1, max_size=3).map(sorted),
    },
    pinned=[
        # Twice in one epoch; between epochs; in a later epoch; on two ranks; and with batches prefetched.
        {"world_size": 1, "workers": None, "stops": [1, 3]},
        {"world_size": 1, "workers": None, "stops": [_STEPS, _STEPS + 2]},
        {"world_size": 2, "workers": None, "stops": [1, _STEPS + 2]},
        {"world_size": 2, "workers": 2, "stops": [_STEPS + 1]},
    ],
    cost=4,
)
def resumes(trial: LoaderTrial, world_size: int, workers: int | None, stops: list[int]) -> None:
    """A loader that loads another's ``state_dict`` goes on with the batches, and the random draws, of an unbroken run.

    ``stops`` are the numbers of batches after which the run is saved and restarted; an epoch has four. A loader
    whose ``state_dict`` always raises, as with a stateful mode that is off, has no state.

    After each restart, data is skipped or seen twice, and a failure can't be reproduced from its checkpoint.
    """
    setup = Setup.of(trial, _STEPS, world_size, workers)
    on_each_rank(trial, setup, _need_state)
    assume(all(on_each_rank(trial, setup, _resumes_if_it_fits, stops)))


def _need_state(trial: LoaderTrial, setup: Setup, rank: int) -> None:
    script = Script(trial, setup, rank)
    need_state(script.loader, lambda _: script.batches(0))


class _OtherEpochs(Exception):
    """Its epochs don't have the batches that the stops were chosen for, as where workers drop their own tails."""


def _resumes_if_it_fits(trial: LoaderTrial, setup: Setup, rank: int, stops: list[int]) -> bool:
    def run(state: Any, start: int, stop: int | None) -> tuple[Epoch, Any]:
        script = Script(trial, setup, rank)
        if start:
            script.loader.load_state_dict(state)
        batches, state = _read_on(script, start, stop)
        if not start and len(batches) != _STEPS * _EPOCHS:
            raise _OtherEpochs
        return batches, state

    # Ranks that take turns differ only in their number, and starting workers for each would double the time.
    if setup.workers and not trial.traits.process_group and rank < setup.world_size - 1:
        return True
    try:
        laws.resumes(run, stops, functools.partial(_expect_same, trial))
    except _OtherEpochs:
        return False
    return True


def _read_on(script: Script, start: int, stop: int | None) -> tuple[Epoch, Any]:
    """Every batch after the first ``start``, and the state at ``stop``. Between epochs it is taken outside the loop."""
    batches, state = [], None
    for epoch in range(start // _STEPS, _EPOCHS):
        for batch in script.batches(epoch):
            batches.append(batch)
            if start + len(batches) == stop and stop % _STEPS:
                state = copy.deepcopy(script.loader.state_dict())
        if (epoch + 1) * _STEPS == stop:
            state = copy.deepcopy(script.loader.state_dict())
    return batches, state


def _expect_same(trial: LoaderTrial, got: Epoch, expected: Epoch, resumed: str) -> None:
    laws.same_steps(item_lists(got), item_lists(expected), resumed)
    if trial.traits.resumes_draws:
        for row, expected_row in zip(all_rows(got), all_rows(expected), strict=True):
            other = [source for source, draw in row.draws.items() if draw != expected_row.draws.get(source)]
            expect(
                not other, f"{resumed}, item {row.item} comes in its place but with other draws from {', '.join(other)}"
            )

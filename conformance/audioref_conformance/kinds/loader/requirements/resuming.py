"""Stopping and going on."""

import copy
import functools
from typing import Any

from hypothesis import strategies as st

from audioref_conformance import laws
from audioref_conformance.kinds.loader.contract import KIND
from audioref_conformance.kinds.loader.runs import Epoch, Script, Setup, all_rows, item_lists, on_each_rank
from audioref_conformance.kinds.loader.traits import LoaderTrial
from audioref_conformance.kinds.toolkit import NotApplicable, expect, need

_STEPS, _EPOCHS = 4, 3


@KIND.must(
    given={"workers": st.none(), "stops": st.sets(st.integers(1, 2 * _STEPS), min_size=1, max_size=3).map(sorted)},
    pinned=[
        # Twice in one epoch; between epochs; in a later epoch; and with batches prefetched.
        {"workers": None, "stops": [1, 3]},
        {"workers": None, "stops": [_STEPS, _STEPS + 2]},
        {"workers": 2, "stops": [_STEPS + 1]},
    ],
    cost=4,
)
def resumes(trial: LoaderTrial, workers: int | None, stops: list[int]) -> None:
    """A loader that loads another's ``state_dict`` goes on with the batches, and the random draws, of an unbroken run.

    ``stops`` are the numbers of batches after which the run is saved and restarted; an epoch has four.

    After each restart, data is skipped or seen twice, and a failure can't be reproduced from its checkpoint.
    """
    on_each_rank(trial, Setup.of(trial, _STEPS, workers=workers), _expect_exact_resumption, stops)


def _expect_exact_resumption(trial: LoaderTrial, setup: Setup, rank: int, stops: list[int]) -> None:
    def run(state: Any, start: int, stop: int | None) -> tuple[Epoch, Any]:
        script = Script(trial, setup, rank)
        need(script.loader, "state_dict", "load_state_dict")
        if start:
            script.loader.load_state_dict(state)
        batches, state = _read_on(script, start, stop)
        if not start and len(batches) != _STEPS * _EPOCHS:
            raise NotApplicable(f"its epochs of {setup.size} items don't have {_STEPS} batches on each rank")
        return batches, state

    laws.resumes(run, stops, functools.partial(_expect_same, trial))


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

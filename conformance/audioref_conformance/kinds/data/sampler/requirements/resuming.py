"""Stopping and going on."""

import functools
from typing import Any

from hypothesis import strategies as st

from audioref_conformance.kinds.data import sampling
from audioref_conformance.kinds.data.restarting import Restarts, expect_second_iter_harmless
from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.reading import (
    build,
    indices,
    layouts,
)
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial


def _resume_cases(stops: st.SearchStrategy[list[int]]) -> Any:
    return lambda trial: layouts(trial) | {"size": st.integers(1, 60), "stops": stops}


def _resume_edges(*stops: int) -> Any:
    cases = [{"size": 24, "world_size": ranks, "epoch": 3, "stops": list(stops)} for ranks in (1, 2)]
    # An endless sampler also stops in its second pass, and where a step spans two.
    later = [{"size": 7, "world_size": ranks, "stops": [stops[0] + 6 // ranks, *stops[1:]]} for ranks in (1, 2)]
    return lambda trial: sampling.suiting(trial, cases + later if trial.traits.tail == "endless" else cases)


def _restarts(trial: SamplerTrial, size: int, world_size: int, seed: int, shuffle: bool, epoch: int) -> Restarts:
    return Restarts(
        trial,
        functools.partial(build, trial, size, world_size, world_size - 1, seed, shuffle),
        lambda sampler: indices(trial, sampler, size, world_size),
        epoch,
        endless=trial.traits.tail == "endless",
    )


_ONE_STOP = _resume_cases(st.tuples(st.integers(1, 12)).map(list))


@KIND.must(given=_ONE_STOP, pinned=_resume_edges(5))
def resumes(trial: SamplerTrial, stops: list[int], **layout: Any) -> None:
    """A new sampler that loads a `state_dict` goes on as the old one would have, also after a second restart.

    The state must hold the epoch: `set_epoch` is not called again before the interrupted epoch ends.

    After each restart, some items are trained on twice and others not at all.
    """
    _restarts(trial, **layout).from_state(stops)


resumes.also(given=_resume_cases(st.lists(st.integers(1, 6), min_size=2, max_size=3)), pinned=_resume_edges(3, 4))(
    resumes.parts[0].body
)


def _offset_edges(trial: SamplerTrial) -> list[dict[str, Any]]:
    """``steps`` are whole batches of the subject's. An endless sampler also goes on from its second and third pass."""
    size = 25 * trial.traits.batch_size
    cases = [{"size": size, "world_size": ranks, "epoch": 3, "steps": 5} for ranks in (1, 2, 3)]
    later = [{"size": size, "world_size": ranks, "steps": steps} for ranks, steps in ((1, 25), (1, 30), (2, 27))]
    return sampling.suiting(trial, cases + later if trial.traits.tail == "endless" else cases)


@KIND.must(given=lambda trial: layouts(trial) | {"steps": st.integers(1, 12)}, pinned=_offset_edges, cost=2)
def resumes_by_offset(trial: SamplerTrial, steps: int, **layout: Any) -> None:
    """A sampler that is told how many indices of an epoch this rank has had goes on with the rest.

    It applies if the adapter has two more parameters, `epoch=0, offset=0`. It then sets that epoch itself.

    After each restart, some items are trained on twice and others not at all.
    """
    _restarts(trial, **layout).from_offset(steps * trial.traits.batch_size)


@KIND.should(pinned=_offset_edges, applies={"tail": ("pad", "drop", "exact")})
def offset_holds_once(trial: SamplerTrial, steps: int, **layout: Any) -> None:
    """An offset holds for its own epoch alone: after the next `set_epoch`, the epoch is whole.

    Unless the training loop clears the offset, every later epoch lacks as many items as were skipped once.
    """
    _restarts(trial, **layout).after_offset(steps * trial.traits.batch_size)


@KIND.must(pinned=_resume_edges(5))
def resumes_under_workers(trial: SamplerTrial, stops: list[int], **layout: Any) -> None:
    """Resuming, from a state or an offset, survives a second call of `iter()`.

    A DataLoader with workers calls `iter()` on its sampler twice where `batch_size=None`, and drops the first
    iterator unused.

    The first iterator uses up the saved position, so with workers each restart replays the epoch from its start.
    """
    expect_second_iter_harmless(_restarts(trial, **layout), lambda restarts: restarts.from_state(stops))


@resumes_under_workers.also(pinned=_offset_edges)
def _offset_under_workers(trial: SamplerTrial, steps: int, **layout: Any) -> None:
    offset = steps * trial.traits.batch_size
    expect_second_iter_harmless(_restarts(trial, **layout), lambda restarts: restarts.from_offset(offset))

"""Accumulators on several ranks."""

import functools
from collections.abc import Callable
from typing import Any

from hypothesis import assume

from audioref_conformance.kinds.meters import meter_ranks, metering
from audioref_conformance.kinds.meters.accumulator.contract import KIND
from audioref_conformance.kinds.meters.accumulator.feeding import as_loss, for_plain_numbers, reported
from audioref_conformance.kinds.meters.accumulator.requirements.means import weights
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.metering import as_number, expect_average, rounding
from audioref_conformance.kinds.toolkit import NotApplicable, expect

# Ranks with as many values, which even a meter that reduces at each step can take.
_EVEN = [[1.0, 3.0], [2.0, 8.0]]


class _Loss:
    """One loss of a new accumulator. Ranks are told ``plain``, since finding it out could leave them out of step."""

    def __init__(self, trial: AccumulatorTrial, plain: bool) -> None:
        self.trial, self.plain, self.accumulator = trial, plain, trial.call(10)

    def add(self, value: float, **weight: int) -> None:
        self.accumulator.add_loss("mel", as_loss(self.trial, value, self.plain), **weight)

    def read(self) -> Any:
        return reported(self.trial, self.accumulator.as_dict(), "mel")

    def reduce(self) -> Any:
        report = self.accumulator.all_reduce() if hasattr(self.accumulator, "all_reduce") else None
        report = self.accumulator.as_dict() if report is None else report
        return None if self.trial.rank else reported(self.trial, report, "mel")


def _maker(trial: AccumulatorTrial) -> Callable[[AccumulatorTrial], _Loss]:
    return functools.partial(_Loss, plain=for_plain_numbers(trial))


def _reduce_even_ranks(trial: AccumulatorTrial) -> meter_ranks.Reduced:
    """Rules the requirement out if the subject never reduces."""
    reduced = meter_ranks.on_ranks(trial, _maker(trial), _EVEN)
    if not (reduced.talks_when_adding or reduced.talks_when_reading or hasattr(trial.call(10), "all_reduce")):
        raise NotApplicable("the subject has no all_reduce, and as_dict() reports one rank alone")
    return reduced


@KIND.must(pinned=[{"values": [1.0, 4.0], "world_size": 2}])
def same_values_on_ranks(trial: AccumulatorTrial, values: list[float], world_size: int) -> None:
    """With the same values on every rank, it reports what it reports in one process.

    The logged loss is multiplied or divided by the number of GPUs, so runs of different sizes can't be compared.
    """
    meter_ranks.expect_as_in_one_process(trial, _maker(trial), values, world_size)


@KIND.must()
def across_ranks(trial: AccumulatorTrial) -> None:
    """Reduced over ranks, a loss is the mean of all their values, so ranks with more values weigh more.

    The reduction is `all_reduce()`, or `add_loss` or `as_dict()` itself if that communicates. Rank 0 must get the
    result. A subject that reduces in `add_loss`, or has a `decay`, is given as many values on each rank.

    The logged loss grows with the number of GPUs, or a short last shard skews the validation score.
    """
    trial.step(f"values={_EVEN}")
    got = _reduce_even_ranks(trial).average
    wanted = meter_ranks.alone(trial, _maker(trial), [sum(step) / len(step) for step in zip(*_EVEN, strict=True)])
    found = f"on rank 0, the reduced loss is {got:.7g}, but each step's mean gives {wanted:.7g} in one process"
    expect(abs(got - wanted) <= rounding(trial, 4), found)


# Always two ranks: a library that remembers its process group would hang in a process that had joined another.
@across_ranks.also(pinned=[{"values": [[1.0], [2.0, 6.0]]}, {"values": [[8.0, 1.0, 3.0], [-2.0]]}])
def _uneven_ranks(trial: AccumulatorTrial, values: list[list[float]]) -> None:
    assume(not trial.traits.decay and not _reduce_even_ranks(trial).talks_when_adding)
    got = meter_ranks.on_ranks(trial, _maker(trial), values).average
    expect_average(trial, got, [value for own in values for value in own], "on rank 0, the reduced loss")


@weights.also(pinned=[{"pairs": [[(1.0, 1), (3.0, 2)], [(8.0, 30), (0.0, 7)]]}])
def _weights_across_ranks(trial: AccumulatorTrial, pairs: list[list[tuple[float, int]]]) -> None:
    metering.need_weight(trial.call(10).add_loss)
    _reduce_even_ranks(trial)
    got = trial.on_ranks(_weigh_and_reduce, len(pairs), _maker(trial), pairs)[0]
    metering.expect_weighted(trial, got, [pair for own in pairs for pair in own], "on rank 0, the reduced loss")


def _weigh_and_reduce(trial: AccumulatorTrial, make: Any, pairs: list[list[tuple[float, int]]]) -> Any:
    loss = make(trial)
    for value, weight in pairs[trial.rank]:
        loss.add(value, weight=weight)
    return _reduced_number(loss)


@KIND.should()
def reduce_is_pure(trial: AccumulatorTrial) -> None:
    """Reducing over ranks doesn't change what a later reduction gives.

    Totals that are summed in place count once more for each rank at every log line, and the loss stops moving.
    """
    _reduce_even_ranks(trial)
    once, twice = (trial.on_ranks(_reduce_at_the_end, 2, _maker(trial), earlier)[0] for earlier in (False, True))
    found = f"with {_EVEN} on two ranks it reports {once:.7g}, but {twice:.7g} if it also reduced after the first step"
    expect(abs(once - twice) <= rounding(trial, 4), found)


def _reduce_at_the_end(trial: AccumulatorTrial, make: Any, also_earlier: bool) -> Any:
    loss, (first, second) = make(trial), _EVEN[trial.rank]
    loss.add(first)
    if also_earlier:
        loss.reduce()
    loss.add(second)
    return _reduced_number(loss)


def _reduced_number(loss: _Loss) -> float | None:
    average = loss.reduce()
    return None if loss.trial.rank else as_number(average, "the reduced loss")

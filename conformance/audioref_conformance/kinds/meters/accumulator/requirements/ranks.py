"""Accumulators on several ranks."""

from hypothesis import assume

from audioref_conformance.kinds.meters.accumulator.contract import KIND
from audioref_conformance.kinds.meters.accumulator.driver import Accumulator
from audioref_conformance.kinds.meters.accumulator.requirements.means import weights
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.driver import SIZE_ON_RANKS, Meter, Reduced, reduced_on_ranks
from audioref_conformance.kinds.meters.oracle import expect_average, expect_weighted, rounding
from audioref_conformance.kinds.toolkit import NotApplicable, expect

# Ranks with as many values, which even a meter that reduces at each step can take.
_EVEN = [[1.0, 3.0], [2.0, 8.0]]


def _reduce(trial: AccumulatorTrial, values: list[list[float]]) -> Reduced:
    return reduced_on_ranks(trial, Accumulator, lambda meter, rank: meter.add(*values[rank]))


def _reduce_even_ranks(trial: AccumulatorTrial) -> Reduced:
    """Rules the requirement out if the subject never reduces."""
    reduced = _reduce(trial, _EVEN)
    if not (
        reduced.talks_when_adding or reduced.talks_when_reading or hasattr(trial.call(SIZE_ON_RANKS), "all_reduce")
    ):
        raise NotApplicable("the subject has no all_reduce, and as_dict() reports one rank alone")
    return reduced


@KIND.must()
def across_ranks(trial: AccumulatorTrial) -> None:
    """Reduced over ranks, a loss is the mean of all their values, so ranks with more values weigh more.

    The reduction is `all_reduce()`, or `add_loss` or `as_dict()` itself if that communicates. Rank 0 must get the
    result. A subject that reduces in `add_loss`, or has a `decay`, is given as many values on each rank.

    The logged loss grows with the number of GPUs, or a short last shard skews the validation score.
    """
    trial.step(f"values={_EVEN}")
    got = _reduce_even_ranks(trial).average
    wanted = Accumulator(trial, SIZE_ON_RANKS).average_after(
        [sum(step) / len(step) for step in zip(*_EVEN, strict=True)]
    )
    found = f"on rank 0, the reduced loss is {got:.7g}, but each step's mean gives {wanted:.7g} in one process"
    expect(abs(got - wanted) <= rounding(trial, 4), found)


# Always two ranks: a library that remembers its process group would hang in a process that had joined another.
@across_ranks.also(pinned=[{"values": [[1.0], [2.0, 6.0]]}, {"values": [[8.0, 1.0, 3.0], [-2.0]]}])
def _uneven_ranks(trial: AccumulatorTrial, values: list[list[float]]) -> None:
    assume(not trial.traits.decay and not _reduce_even_ranks(trial).talks_when_adding)
    expect_average(trial, _reduce(trial, values).average, values[0] + values[1], "on rank 0, the reduced loss")


@weights.also(pinned=[{"pairs": [[(1.0, 1), (3.0, 2)], [(8.0, 30), (0.0, 7)]]}])
def _weights_across_ranks(trial: AccumulatorTrial, pairs: list[list[tuple[float, int]]]) -> None:
    def weigh(meter: Meter, rank: int) -> None:
        for value, weight in pairs[rank]:
            meter.add(value, weight=weight)

    Accumulator(trial, SIZE_ON_RANKS).need_weight()
    _reduce_even_ranks(trial)
    got = reduced_on_ranks(trial, Accumulator, weigh)
    expect_weighted(trial, got.average, pairs[0] + pairs[1], "on rank 0, the reduced loss")


@KIND.should()
def reduce_is_pure(trial: AccumulatorTrial) -> None:
    """Reducing over ranks doesn't change what a later reduction gives.

    Totals that are summed in place count once more for each rank at every log line, and the loss stops moving.
    """

    def reduce_between(meter: Meter, rank: int) -> None:
        meter.add(_EVEN[rank][0])
        meter.reduce()
        meter.add(_EVEN[rank][1])

    once, twice = _reduce_even_ranks(trial).average, reduced_on_ranks(trial, Accumulator, reduce_between).average
    found = f"with {_EVEN} on two ranks it reports {once:.7g}, but {twice:.7g} if it also reduced after the first step"
    expect(abs(once - twice) <= rounding(trial, 4), found)

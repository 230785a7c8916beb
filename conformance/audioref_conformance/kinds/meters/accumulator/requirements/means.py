"""The averages that an accumulator reports."""

import contextlib
import math

from hypothesis import assume, strategies as st
from hypothesis.stateful import initialize, invariant, rule

from audioref_conformance.kinds.meters import metering
from audioref_conformance.kinds.meters.accumulator.contract import KIND
from audioref_conformance.kinds.meters.accumulator.feeding import (
    NAMES,
    add,
    build,
    expect_loss,
    reported,
)
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.metering import (
    PLAIN_MEAN,
    SIZES,
    SOME_VALUES,
    TINY,
    VALUES,
    expect_average,
    kept,
)
from audioref_conformance.kinds.toolkit import (
    Machine,
    NotApplicable,
)


@KIND.must(
    given={"size": SIZES, "values": SOME_VALUES},
    pinned=[{"size": size, "values": [float(i * 7 % 100 + 1) for i in range(2 * size + 2)]} for size in (1, 3, 60)],
    cost=2,
)
def mean(trial: AccumulatorTrial, size: int, values: list[float]) -> None:
    """A loss is reported as the mean of its last `size` values, or of all if unbounded. An evicted NaN is gone.

    With `decay`, it is their exponential average.

    The logged loss is not the real one: too low while the buffer fills, or NaN for ever after one bad step.
    """
    for count in sorted({1, min(size, len(values)), min(size + 1, len(values)), len(values)}):
        accumulator = build(trial, size)
        add(trial, accumulator, "mel", *values[:count])
        expect_loss(trial, accumulator, "mel", values[:count], size)


@mean.also(pinned=[{"values": [3 * TINY, 50 * TINY]}, {"values": [7e4, 9e6]}])
def _any_magnitude(trial: AccumulatorTrial, values: list[float]) -> None:
    accumulator = build(trial, len(values))
    add(trial, accumulator, "mel", *values)
    expect_average(trial, reported(trial, accumulator.as_dict(), "mel"), values, "the loss", largest=100 * max(values))


@mean.also(pinned=lambda trial: [] if trial.traits.bounded else [{"count": 2500}])
def _keeps_a_long_history(trial: AccumulatorTrial, count: int) -> None:
    accumulator, values = build(trial, 3), [float(100 * i // count) for i in range(count)]
    add(trial, accumulator, "mel", *values)
    expect_loss(trial, accumulator, "mel", values, 3)


_SPIKES = (math.nan, math.inf, 1e30)


@mean.also(pinned=[{"size": 2, "spike": spike} for spike in _SPIKES])
def _recovers(trial: AccumulatorTrial, size: int, spike: float) -> None:
    assume(trial.traits.bounded and not trial.traits.decay)
    accumulator = build(trial, size)
    with contextlib.suppress(Exception):
        add(trial, accumulator, "mel", spike)
    add(trial, accumulator, "mel", 1.0, 2.0)
    expect_loss(trial, accumulator, "mel", [1.0, 2.0], size)


@KIND.must(cost=3)
class NamesIndependent(Machine):
    """Each name has a history of its own, however the names are interleaved.

    A loss that is logged only on some steps, such as a discriminator's, is diluted by the others.
    """

    @initialize(size=st.integers(1, 5))
    def create(self, size: int) -> None:
        self.trial.step(f"size={size}")
        self.size, self.accumulator = size, build(self.trial, size)
        self.histories: dict[str, list[float]] = {}

    @rule(name=NAMES, value=VALUES)
    def add_loss(self, name: str, value: float) -> None:
        self.trial.step(f"add_loss({name!r}, {value})")
        add(self.trial, self.accumulator, name, value)
        self.histories.setdefault(name, []).append(value)

    @invariant()
    def each_is_as_if_alone(self) -> None:
        for name, history in self.histories.items():
            expect_loss(self.trial, self.accumulator, name, history, self.size)


@NamesIndependent.also(pinned=[{"size": 4}])
def _rare_beside_frequent(trial: AccumulatorTrial, size: int) -> None:
    accumulator = build(trial, size)
    add(trial, accumulator, "kl", 8.0)
    add(trial, accumulator, "mel", 1.0, 2.0, 3.0, 4.0, 5.0)
    expect_loss(trial, accumulator, "kl", [8.0], size)


@NamesIndependent.also(pinned=[{"size": 3}])
def _beside_another_accumulator(trial: AccumulatorTrial, size: int) -> None:
    accumulator = build(trial, size)
    add(trial, accumulator, "mel", 1.0)
    add(trial, build(trial, size), "mel", 8.0)
    add(trial, accumulator, "mel", 2.0)
    value = reported(trial, accumulator.as_dict(), "mel")
    expect_average(trial, value, [1.0, 2.0], "with a second accumulator in use, the loss")


@KIND.must(applies=PLAIN_MEAN, **metering.WEIGHTED)
def weights(trial: AccumulatorTrial, size: int, pairs: list[tuple[float, int]]) -> None:
    """Where `add_loss` takes a `weight`, a loss is Σ value × weight / Σ weight, also over ranks.

    An error rate or a validation loss depends on how the data is cut into batches: one error in a one-word utterance
    and none in a 99-word one read 50%, and not 1%.
    """
    accumulator = build(trial, size)
    metering.need_weight(accumulator.add_loss)
    for value, weight in pairs:
        add(trial, accumulator, "mel", value, weight=weight)
    metering.expect_weighted(trial, reported(trial, accumulator.as_dict(), "mel"), kept(trial, pairs, size), "the loss")


@KIND.should()
def unbiased_start(trial: AccumulatorTrial) -> None:
    """An exponential average of one value is that value.

    The logged loss climbs from zero for hundreds of steps, after the start and after each restart.
    """
    if not trial.traits.decay:
        raise NotApplicable("the subject declares no decay")
    accumulator = build(trial, 3)
    add(trial, accumulator, "mel", 8.0)
    metering.expect_unbiased_start(trial, reported(trial, accumulator.as_dict(), "mel"), 8.0)

"""The averages that an accumulator reports."""

from hypothesis import assume, strategies as st
from hypothesis.stateful import initialize, invariant, rule

from audioref_conformance.kinds.meters import requirements as shared
from audioref_conformance.kinds.meters.accumulator.contract import KIND
from audioref_conformance.kinds.meters.accumulator.driver import Accumulator
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.requirements import SIZES, SOME_VALUES, SPIKES, TINY, VALUES
from audioref_conformance.kinds.toolkit import Machine

NAMES = st.sampled_from(["mel", "mel_2", "kl"])


@KIND.must(
    given={"size": SIZES, "values": SOME_VALUES},
    pinned=[{"size": size, "values": shared.ramp(2 * size + 2)} for size in (1, 3, 60)],
    cost=2,
)
def mean(trial: AccumulatorTrial, size: int, values: list[float]) -> None:
    """A loss is reported as the mean of its last `size` values, or of all if unbounded. An evicted NaN is gone.

    With `decay`, it is their exponential average.

    The logged loss is not the real one: too low while the buffer fills, or NaN for ever after one bad step.
    """
    for count in sorted({1, min(size, len(values)), min(size + 1, len(values)), len(values)}):
        accumulator = Accumulator(trial, size)
        accumulator.add(*values[:count])
        accumulator.expect_average_of(values[:count])


@mean.also(pinned=[{"values": [3 * TINY, 50 * TINY]}, {"values": [7e4, 9e6]}])
def _any_magnitude(trial: AccumulatorTrial, values: list[float]) -> None:
    shared.expect_any_magnitude(Accumulator(trial, len(values)), values)


@mean.also(pinned=lambda trial: [] if trial.traits.bounded else [{"count": 2500}])
def _keeps_a_long_history(trial: AccumulatorTrial, count: int) -> None:
    accumulator, values = Accumulator(trial, 3), [float(100 * i // count) for i in range(count)]
    accumulator.add(*values)
    accumulator.expect_average_of(values)


@mean.also(pinned=[{"spike": spike} for spike in SPIKES])
def _recovers(trial: AccumulatorTrial, spike: float) -> None:
    assume(trial.traits.bounded and not trial.traits.decay)
    shared.expect_recovery(Accumulator(trial, 2), [], spike)


@KIND.must(cost=3)
class NamesIndependent(Machine):
    """Each name has a history of its own, however the names are interleaved.

    A loss that is logged only on some steps, such as a discriminator's, is diluted by the others.
    """

    @initialize(size=st.integers(1, 5))
    def create(self, size: int) -> None:
        self.trial.step(f"size={size}")
        self.accumulator = Accumulator(self.trial, size)
        self.histories: dict[str, list[float]] = {}

    @rule(name=NAMES, value=VALUES)
    def add_loss(self, name: str, value: float) -> None:
        self.trial.step(f"add_loss({name!r}, {value})")
        self.accumulator.named(name).add(value)
        self.histories.setdefault(name, []).append(value)

    @invariant()
    def each_is_as_if_alone(self) -> None:
        for name, history in self.histories.items():
            self.accumulator.named(name).expect_average_of(history, f"the loss {name!r}")


@NamesIndependent.also(pinned=[{"size": 4}])
def _rare_beside_frequent(trial: AccumulatorTrial, size: int) -> None:
    accumulator = Accumulator(trial, size)
    accumulator.named("kl").add(8.0)
    accumulator.add(1.0, 2.0, 3.0, 4.0, 5.0)
    accumulator.named("kl").expect_average_of([8.0], "the rarer loss")


NamesIndependent.also()(lambda trial: shared.expect_own_history(trial, Accumulator))
shared.add_shared_requirements(KIND, Accumulator, "mean")
weights = KIND.requirements["accumulator.weights"]

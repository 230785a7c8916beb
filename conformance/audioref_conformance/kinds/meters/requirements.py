"""What meters of either kind must do."""

import contextlib
import math
from typing import Any

from hypothesis import strategies as st

from audioref_conformance.kinds.meters.driver import SIZE_ON_RANKS, Meter, reduced_on_ranks
from audioref_conformance.kinds.meters.oracle import expect_weighted, exponential_averages, kept, rounding
from audioref_conformance.kinds.meters.traits import PLAIN_MEAN, MeterTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, NotApplicable, brief, expect

# Eighths are exact in float32, and any wrong member moves a mean by far more than rounding does.
VALUES = st.integers(-800, 800).map(lambda eighths: eighths / 8)
SOME_VALUES = st.lists(VALUES, min_size=1, max_size=12)
SIZES = st.one_of(st.integers(1, 5), st.integers(6, 40))
# Losses of about 1e-6, as a commitment loss may be. A power of two keeps them exact.
TINY = 2.0**-24
SPIKES = [math.nan, math.inf, 1e30, -math.inf]
_DECAYS = [*(thousandths / 1000 for thousandths in range(1, 1000)), 0.9995, 0.9999]


def ramp(count: int) -> list[float]:
    return [float(i * 7 % 100 + 1) for i in range(count)]


def expect_any_magnitude(meter: Meter, values: list[float]) -> None:
    meter.add(*values)
    meter.expect_average_of(values, largest=100 * max(values))


def expect_own_history(trial: MeterTrial, new: type[Meter]) -> None:
    meter = new(trial, 3)
    meter.add(1.0)
    new(trial, 3).add(8.0)
    meter.add(2.0)
    meter.expect_average_of([1.0, 2.0], "with a second meter in use, the average")


def expect_recovery(meter: Meter, before: list[float], spike: float) -> None:
    meter.add(*before)
    with contextlib.suppress(Exception, AdapterError):
        meter.add(spike)
        meter.average()
    after = [float(i % 50 + 1) for i in range(meter.size)]
    meter.add(*after)
    meter.expect_average_of(before + after, f"{meter.size} values after the spike, the average")


def add_shared_requirements(kind: Kind[..., Any], new: type[Meter], average: str) -> None:
    """``average`` names the kind's requirement on a plain series of values."""

    @kind.must(
        given={"size": SIZES, "pairs": st.lists(st.tuples(VALUES, st.integers(1, 100)), min_size=1, max_size=12)},
        pinned=[{"size": 3, "pairs": [(1.0, 1), (0.0, 99)]}, {"size": 2, "pairs": [(8.0, 50), (2.0, 3), (6.0, 1)]}],
        cost=4,
        applies=PLAIN_MEAN,
    )
    def weights(trial: MeterTrial, size: int, pairs: list[tuple[float, int]]) -> None:
        """Where it takes a `weight`, the average is Σ value × weight / Σ weight, also in a reduction over ranks.

        An error rate or a validation loss depends on how the data is cut into batches: one error in a one-word
        utterance and none in a 99-word one read 50%, and not 1%.
        """
        meter = new(trial, size)
        meter.need_weight()
        for value, weight in pairs:
            meter.add(value, weight=weight)
        expect_weighted(trial, meter.average(), kept(trial, pairs, size), "the average")

    @kind.must(pinned=[{"values": [1.0, 4.0], "world_size": 2}])
    def same_values_on_ranks(trial: MeterTrial, values: list[float], world_size: int) -> None:
        """With the same values on every rank, it reports what it reports in one process.

        The logged loss is multiplied or divided by the number of GPUs, so runs of different sizes can't be compared.
        """
        got = reduced_on_ranks(trial, new, lambda meter, rank: meter.add(*values), world_size).average
        wanted = new(trial, SIZE_ON_RANKS).average_after(values)
        found = f"with {brief(values)} on each of {world_size} ranks it reports {got:.7g}, but alone {wanted:.7g}"
        expect(abs(got - wanted) <= rounding(trial, world_size * len(values)), found)

    @kind.should()
    def unbiased_start(trial: MeterTrial) -> None:
        """An exponential average of one value is that value.

        The logged loss climbs from zero for hundreds of steps, after the start and after each restart.
        """
        if not trial.traits.decay:
            raise NotApplicable("the subject declares no decay")
        got = new(trial, 3).average_after([8.0])
        expect(abs(got - 8) <= rounding(trial, 1), f"after the one value 8, the average is {got:.7g}")

    @kind.hint(average)
    def has_a_decay(trial: MeterTrial) -> str | None:
        """The decay that gives its readings, at two sizes. A plain mean, which every high decay starts as, has none."""
        seen = [(ramp(count), new(trial, size).average_after(ramp(count))) for size, count in ((3, 9), (50, 20))]

        def miss(decay: float) -> float:
            misses = [[abs(each - got) for each in exponential_averages(values, decay)] for values, got in seen]
            return min(map(max, *misses))

        decay = min(_DECAYS, key=miss)
        is_plain = all(math.isclose(got, sum(values) / len(values), rel_tol=1e-6) for values, got in seen)
        if is_plain or decay == trial.traits.decay or miss(decay) > rounding(trial, 20):
            return None
        return f"it is an exponential average: declare decay={decay}"

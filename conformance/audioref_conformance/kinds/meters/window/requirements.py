"""What a running mean must do."""

import contextlib
import math
from typing import Any

import torch
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from audioref_conformance.kinds.meters import meter_ranks, metering
from audioref_conformance.kinds.meters.metering import PLAIN_MEAN, SIZES, SOME_VALUES, TINY, VALUES, expect_average
from audioref_conformance.kinds.meters.window.contract import KIND, WindowTrial, offers, reading
from audioref_conformance.kinds.toolkit import Machine, NotApplicable, brief, expect, must_raise, need

_LAST_VALUES = {"bounded": (True,), **PLAIN_MEAN}


def _expect_window(trial: WindowTrial, window: Any, history: list[float], size: int) -> None:
    expect_average(trial, reading(window, "average"), history, "average", size)
    if trial.traits.decay:
        return
    kept = metering.kept(trial, history, size)
    if offers(window, "count"):
        count = reading(window, "count")
        expect(count == len(kept), f"count is {count:g}, but the window holds {brief(kept)}")
    if offers(window, "sum"):
        expect_average(trial, reading(window, "sum") / len(kept), history, f"sum / {len(kept)}", size)


def _fill(trial: WindowTrial, window: Any, values: list[float], size: int) -> None:
    for count, value in enumerate(values, 1):
        window.append(value)
        _expect_window(trial, window, values[:count], size)


def _expect_empty(window: Any) -> None:
    for name in ("average", "sum", "count"):
        value = 0.0
        with contextlib.suppress(Exception):
            value = reading(window, name)
        expect(value == 0 or math.isnan(value), f"{name} is {value:g} while the window is empty")


def _tensor_window(trial: WindowTrial, size: int) -> Any:
    try:
        trial.call(size).append(torch.tensor(1.0, device=trial.device))
    except Exception as error:
        raise NotApplicable(f"the subject takes no tensors: {type(error).__name__}") from None
    return trial.call(size)


@KIND.must(cost=2)
class LastN(Machine):
    """After every append, `average`, `sum` and `count` are those of the last `size` values, or of all if fewer.

    An unbounded meter keeps all values. With `decay`, `average` is their exponential average.

    The logged loss lags or drifts from the real one, and a window that never evicts grows for the whole run.
    """

    @initialize(size=SIZES)
    def create(self, size: int) -> None:
        self.trial.step(f"size={size}")
        self.size, self.window = size, self.trial.call(size)
        self.history: list[float] = []

    @rule(values=st.lists(VALUES, min_size=1, max_size=4))
    def append(self, values: list[float]) -> None:
        """Several at a time, since a meter may also go wrong only when it is not read in between."""
        for value in values:
            self.trial.step(f"append({value})")
            self.window.append(value)
            self.history.append(value)

    @invariant()
    def holds_the_last_values(self) -> None:
        if self.history:
            _expect_window(self.trial, self.window, self.history, self.size)


@LastN.also(pinned=[{"size": size} for size in (1, 2, 3, 120)])
def _wraps_twice(trial: WindowTrial, size: int) -> None:
    _fill(trial, trial.call(size), [float(i * 7 % 100 + 1) for i in range(2 * size + 2)], size)


@LastN.also(pinned=[{"values": [3 * TINY, 50 * TINY]}, {"values": [1, 2.5, 0, -4.25]}, {"values": [7e4, 9e6]}])
def _any_magnitude(trial: WindowTrial, values: list[float]) -> None:
    window = trial.call(len(values))
    for value in values:
        window.append(value)
    expect_average(trial, reading(window, "average"), values, "average", largest=100 * max(values))


@LastN.also(pinned=[{"size": 3}])
def _beside_another(trial: WindowTrial, size: int) -> None:
    window = trial.call(size)
    window.append(1.0)
    other = trial.call(size)
    other.append(8.0)
    window.append(2.0)
    expect_average(trial, reading(window, "average"), [1.0, 2.0], "with a second window in use, average")


@KIND.must(given={"size": SIZES, "value": VALUES.filter(bool)}, cost=4)
def empty(trial: WindowTrial, size: int, value: float) -> None:
    """A new window's average is 0, NaN or an exception, and never a value from elsewhere.

    The first log lines show another meter's numbers, as when all instances share one list.
    """
    other = trial.call(size)
    other.append(value)
    _expect_empty(trial.call(size))


@KIND.must(
    given={"size": SIZES, "before": SOME_VALUES, "after": SOME_VALUES},
    pinned=[{"size": 3, "before": [1.0, 2.0, 3.0, 4.0], "after": [5.0, 6.0, 7.0, 8.0]}],
    cost=2,
)
def reset(trial: WindowTrial, size: int, before: list[float], after: list[float]) -> None:
    """After `reset()` the window behaves as a new one.

    Training losses leak into the validation figure, or one epoch's into the next.
    """
    window = trial.call(size)
    need(window, "reset")
    for value in before:
        window.append(value)
    reading(window, "average")
    window.reset()
    _expect_empty(window)
    _fill(trial, window, after, size)


_SPIKES = [math.nan, math.inf, 1e30, -math.inf]


@KIND.must(
    given={"size": SIZES, "before": st.lists(VALUES, max_size=5), "spike": st.sampled_from(_SPIKES)},
    pinned=[{"size": 3, "before": [1.0], "spike": spike} for spike in _SPIKES],
    cost=2,
    applies=_LAST_VALUES,
)
def recovers(trial: WindowTrial, size: int, before: list[float], spike: float) -> None:
    """A NaN, an infinity or a huge value leaves no trace once it has left the window. It may be refused or ignored.

    One overflowed step makes the logged loss NaN, or wrong by its rounding error, for the rest of the run.
    """
    window = trial.call(size)
    for value in before:
        window.append(value)
    with contextlib.suppress(Exception):
        window.append(spike)
        reading(window, "average")
    after = [float(i % 50 + 1) for i in range(size)]
    for value in after:
        window.append(value)
    expect_average(trial, reading(window, "average"), before + after, f"{size} values after the spike, average", size)


@KIND.must(applies=PLAIN_MEAN, **metering.WEIGHTED)
def weights(trial: WindowTrial, size: int, pairs: list[tuple[float, int]]) -> None:
    """Where `append` takes a `weight`, `average` is Σ value × weight / Σ weight.

    A validation figure depends on how the data is cut into batches, and a short last batch counts as a whole one.
    """
    window = trial.call(size)
    metering.need_weight(window.append)
    for value, weight in pairs:
        window.append(value, weight=weight)
    metering.expect_weighted(trial, reading(window, "average"), metering.kept(trial, pairs, size), "average")


class _Average:
    def __init__(self, trial: WindowTrial) -> None:
        self.window = trial.call(10)

    def add(self, value: float) -> None:
        self.window.append(value)

    def read(self) -> float:
        return reading(self.window, "average")

    reduce = read


@KIND.must(pinned=[{"values": [1.0, 4.0], "world_size": 2}])
def same_values_on_ranks(trial: WindowTrial, values: list[float], world_size: int) -> None:
    """With the same values on every rank, `average` is what it is in one process.

    The logged loss is multiplied or divided by the number of GPUs, so runs of different sizes can't be compared.
    """
    meter_ranks.expect_as_in_one_process(trial, _Average, values, world_size)


@KIND.should()
def unbiased_start(trial: WindowTrial) -> None:
    """An exponential average of one value is that value.

    The logged loss climbs from zero for hundreds of steps, after the start and after each restart.
    """
    if not trial.traits.decay:
        raise NotApplicable("the subject declares no decay")
    window = trial.call(3)
    window.append(8.0)
    metering.expect_unbiased_start(trial, reading(window, "average"), 8.0)


@KIND.should()
def releases_graph(trial: WindowTrial) -> None:
    """Appending a tensor doesn't keep its autograd graph alive.

    Every step in the window keeps its graph, and memory grows until the run dies.
    """
    window = _tensor_window(trial, 3)
    metering.expect_graph_released(trial, window.append)


@KIND.should(given={"value": VALUES}, cost=12)
def snapshots(trial: WindowTrial, value: float) -> None:
    """Changing a tensor after it was appended doesn't change the window.

    `loss /= steps`, or a buffer that is reused, rewrites the history.
    """
    window, loss = _tensor_window(trial, 3), torch.tensor(value, device=trial.device)
    window.append(loss)
    loss += 1
    expect_average(trial, reading(window, "average"), [value], "after `loss += 1`, average")


@KIND.should(pinned=metering.HALF_CASES)
def low_precision(trial: WindowTrial, dtype: torch.dtype, value: float, count: int) -> None:
    """Half-precision tensors are summed in a wider type.

    Under mixed precision the logged loss turns infinite, or sinks as the sum stops growing.
    """
    window = _tensor_window(trial, count)
    for _ in range(count):
        window.append(torch.tensor(value, dtype=dtype, device=trial.device))
    metering.expect_half_mean(trial, reading(window, "average"), dtype, value, count)


@KIND.should(pinned=[{"size": 0}, {"size": -1}], applies=_LAST_VALUES)
def rejects_bad_size(trial: WindowTrial, size: int) -> None:
    """A size below 1 raises when the window is made.

    The window silently keeps everything or nothing.
    """
    with must_raise(f"a window of size {size} is accepted"):
        trial.call(size)

"""What a running mean must do."""

import contextlib
import math

import torch
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from audioref_conformance.kinds.meters import requirements as shared, tensors
from audioref_conformance.kinds.meters.oracle import expect_average, kept
from audioref_conformance.kinds.meters.requirements import SIZES, SOME_VALUES, SPIKES, TINY, VALUES
from audioref_conformance.kinds.meters.traits import PLAIN_MEAN, MeterTrial
from audioref_conformance.kinds.meters.window.contract import KIND
from audioref_conformance.kinds.meters.window.driver import Window
from audioref_conformance.kinds.toolkit import AdapterError, Machine, NotApplicable, brief, expect, must_raise, need

_LAST_VALUES = {"bounded": (True,), **PLAIN_MEAN}


def _expect_window(window: Window, history: list[float]) -> None:
    window.expect_average_of(history)
    if window.trial.traits.decay:
        return
    held = kept(window.trial, history, window.size)
    if window.offers("count"):
        count = window.reading("count")
        expect(count == len(held), f"count is {count:g}, but the window holds {brief(held)}")
    if window.offers("sum"):
        expect_average(window.trial, window.reading("sum") / len(held), history, f"sum / {len(held)}", window.size)


def _fill(window: Window, values: list[float]) -> None:
    for count, value in enumerate(values, 1):
        window.add(value)
        _expect_window(window, values[:count])


def _expect_empty(window: Window) -> None:
    for name in ("average", "sum", "count"):
        value = 0.0
        with contextlib.suppress(Exception, AdapterError):
            value = window.reading(name)
        expect(value == 0 or math.isnan(value), f"{name} is {value:g} while the window is empty")


def _tensor_window(trial: MeterTrial, size: int) -> Window:
    try:
        Window(trial, size).give(torch.tensor(1.0, device=trial.device))
    except Exception as error:
        raise NotApplicable(f"the subject takes no tensors: {type(error).__name__}") from None
    return Window(trial, size)


@KIND.must(cost=2)
class LastN(Machine):
    """After every append, `average`, `sum` and `count` are those of the last `size` values, or of all if fewer.

    An unbounded meter keeps all values. With `decay`, `average` is their exponential average.

    The logged loss lags or drifts from the real one, and a window that never evicts grows for the whole run.
    """

    @initialize(size=SIZES)
    def create(self, size: int) -> None:
        self.trial.step(f"size={size}")
        self.window = Window(self.trial, size)
        self.history: list[float] = []

    @rule(values=st.lists(VALUES, min_size=1, max_size=4))
    def append(self, values: list[float]) -> None:
        """Several at a time, since a meter may also go wrong only when it is not read in between."""
        for value in values:
            self.trial.step(f"append({value})")
            self.window.add(value)
            self.history.append(value)

    @invariant()
    def holds_the_last_values(self) -> None:
        if self.history:
            _expect_window(self.window, self.history)


@LastN.also(pinned=[{"size": size} for size in (1, 2, 3, 120)])
def _wraps_twice(trial: MeterTrial, size: int) -> None:
    _fill(Window(trial, size), shared.ramp(2 * size + 2))


@LastN.also(pinned=[{"values": [3 * TINY, 50 * TINY]}, {"values": [1, 2.5, 0, -4.25]}, {"values": [7e4, 9e6]}])
def _any_magnitude(trial: MeterTrial, values: list[float]) -> None:
    shared.expect_any_magnitude(Window(trial, len(values)), values)


LastN.also()(lambda trial: shared.expect_own_history(trial, Window))


@KIND.must(given={"size": SIZES, "value": VALUES.filter(bool)}, cost=4)
def empty(trial: MeterTrial, size: int, value: float) -> None:
    """A new window's average is 0, NaN or an exception, and never a value from elsewhere.

    The first log lines show another meter's numbers, as when all instances share one list.
    """
    other = Window(trial, size)
    other.add(value)
    _expect_empty(Window(trial, size))


@KIND.must(
    given={"size": SIZES, "before": SOME_VALUES, "after": SOME_VALUES},
    pinned=[{"size": 3, "before": [1.0, 2.0, 3.0, 4.0], "after": [5.0, 6.0, 7.0, 8.0]}],
    cost=2,
)
def reset(trial: MeterTrial, size: int, before: list[float], after: list[float]) -> None:
    """After `reset()` the window behaves as a new one.

    Training losses leak into the validation figure, or one epoch's into the next.
    """
    window = Window(trial, size)
    need(window.subject, "reset")
    window.add(*before)
    window.average()
    window.call("reset")
    _expect_empty(window)
    _fill(window, after)


@KIND.must(
    given={"size": SIZES, "before": st.lists(VALUES, max_size=5), "spike": st.sampled_from(SPIKES)},
    pinned=[{"size": 3, "before": [1.0], "spike": spike} for spike in SPIKES],
    cost=2,
    applies=_LAST_VALUES,
)
def recovers(trial: MeterTrial, size: int, before: list[float], spike: float) -> None:
    """A NaN, an infinity or a huge value leaves no trace once it has left the window. It may be refused or ignored.

    One overflowed step makes the logged loss NaN, or wrong by its rounding error, for the rest of the run.
    """
    shared.expect_recovery(Window(trial, size), before, spike)


shared.add_shared_requirements(KIND, Window, "last_n")


@KIND.should()
def releases_graph(trial: MeterTrial) -> None:
    """Appending a tensor doesn't keep its autograd graph alive.

    Every step in the window keeps its graph, and memory grows until the run dies.
    """
    tensors.expect_graph_released(trial, _tensor_window(trial, 3).give)


@KIND.should(given={"value": VALUES}, cost=12)
def snapshots(trial: MeterTrial, value: float) -> None:
    """Changing a tensor after it was appended doesn't change the window.

    `loss /= steps`, or a buffer that is reused, rewrites the history.
    """
    tensors.expect_snapshot(_tensor_window(trial, 3), value)


@KIND.should(pinned=tensors.HALF_CASES)
def low_precision(trial: MeterTrial, dtype: torch.dtype, value: float, count: int) -> None:
    """Half-precision tensors are summed in a wider type.

    Under mixed precision the logged loss turns infinite, or sinks as the sum stops growing.
    """
    window = _tensor_window(trial, count)
    for _ in range(count):
        window.give(torch.tensor(value, dtype=dtype, device=trial.device))
    tensors.expect_half_mean(window, dtype, value, count)


@KIND.should(pinned=[{"size": 0}, {"size": -1}], applies=_LAST_VALUES)
def rejects_bad_size(trial: MeterTrial, size: int) -> None:
    """A size below 1 raises when the window is made.

    The window silently keeps everything or nothing.
    """
    with must_raise(f"a window of size {size} is accepted"):
        trial.call(size)

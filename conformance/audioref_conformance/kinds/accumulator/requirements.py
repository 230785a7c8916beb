"""What a loss accumulator must do."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from hypothesis import reject, strategies as st
from hypothesis.stateful import initialize, invariant, rule

from audioref_conformance.kinds import metering
from audioref_conformance.kinds.accumulator.contract import KIND, reported
from audioref_conformance.kinds.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.metering import SIZES, TINY, VALUES, as_number, expect_mean
from audioref_conformance.kinds.toolkit import (
    Machine,
    NotApplicable,
    Skipped,
    Violation,
    as_tensor,
    brief,
    expect,
    expect_close,
    need,
)

NAMES = st.sampled_from(["mel", "mel_2", "kl"])
SOME_VALUES = st.lists(VALUES, min_size=1, max_size=12)
HISTOGRAMS = {"histograms": (True,)}


def _add(trial: AccumulatorTrial, accumulator: Any, name: str, *values: Any) -> None:
    for value in values:
        accumulator.add_loss(name, torch.tensor(value, device=trial.device))


def _kept(trial: AccumulatorTrial, history: list[Any], size: int) -> list[Any]:
    return history[-size:] if trial.traits.bounded else history


def _expect_loss(trial: AccumulatorTrial, accumulator: Any, name: str, history: list[float], size: int) -> None:
    value = reported(trial, accumulator.as_dict(), name)
    expect_mean(value, _kept(trial, history, size), trial.traits.prefix + name, len(history))


@KIND.must(
    given={"size": SIZES, "values": SOME_VALUES},
    pinned=[{"size": size, "values": [float(i * 7 % 100 + 1) for i in range(2 * size + 2)]} for size in (1, 3, 60)],
    cost=2,
)
def mean(trial: AccumulatorTrial, size: int, values: list[float]) -> None:
    """A loss is reported as the mean of its last `size` values, or of all if unbounded. An evicted NaN is gone.

    The logged loss is not the real one: too low while the buffer fills, or NaN for ever after one bad step.
    """
    for count in sorted({1, min(size, len(values)), min(size + 1, len(values)), len(values)}):
        accumulator = trial.call(size)
        _add(trial, accumulator, "mel", *values[:count])
        _expect_loss(trial, accumulator, "mel", values[:count], size)


@mean.also(pinned=[{"values": [3 * TINY, 50 * TINY]}, {"values": [7e4, 9e6]}])
def _any_magnitude(trial: AccumulatorTrial, values: list[float]) -> None:
    accumulator = trial.call(len(values))
    _add(trial, accumulator, "mel", *values)
    expect_mean(reported(trial, accumulator.as_dict(), "mel"), values, "the loss", largest=100 * max(values))


@mean.also(pinned=lambda trial: [{"count": 2500}] * (not trial.traits.bounded))
def _keeps_a_long_history(trial: AccumulatorTrial, count: int) -> None:
    accumulator, values = trial.call(3), [float(100 * i // count) for i in range(count)]
    _add(trial, accumulator, "mel", *values)
    _expect_loss(trial, accumulator, "mel", values, 3)


_SPIKES = (math.nan, math.inf, 1e30)


@mean.also(pinned=lambda trial: [{"size": 2, "spike": spike} for spike in _SPIKES] * trial.traits.bounded)
def _recovers(trial: AccumulatorTrial, size: int, spike: float) -> None:
    accumulator = trial.call(size)
    with contextlib.suppress(Exception):
        _add(trial, accumulator, "mel", spike)
    _add(trial, accumulator, "mel", 1.0, 2.0)
    _expect_loss(trial, accumulator, "mel", [1.0, 2.0], size)


@KIND.must(cost=3)
class NamesIndependent(Machine):
    """Each name has a history of its own, however the names are interleaved.

    A loss that is logged only on some steps, such as a discriminator's, is diluted by the others.
    """

    @initialize(size=st.integers(1, 5))
    def create(self, size: int) -> None:
        self.trial.step(f"size={size}")
        self.size, self.accumulator = size, self.trial.call(size)
        self.histories: dict[str, list[float]] = {}

    @rule(name=NAMES, value=VALUES)
    def add_loss(self, name: str, value: float) -> None:
        self.trial.step(f"add_loss({name!r}, {value})")
        _add(self.trial, self.accumulator, name, value)
        self.histories.setdefault(name, []).append(value)

    @invariant()
    def each_is_as_if_alone(self) -> None:
        for name, history in self.histories.items():
            _expect_loss(self.trial, self.accumulator, name, history, self.size)


@NamesIndependent.also(pinned=[{"size": 4}])
def _rare_beside_frequent(trial: AccumulatorTrial, size: int) -> None:
    accumulator = trial.call(size)
    _add(trial, accumulator, "kl", 8.0)
    _add(trial, accumulator, "mel", 1.0, 2.0, 3.0, 4.0, 5.0)
    _expect_loss(trial, accumulator, "kl", [8.0], size)


@NamesIndependent.also(pinned=[{"size": 3}])
def _beside_another_accumulator(trial: AccumulatorTrial, size: int) -> None:
    accumulator = trial.call(size)
    _add(trial, accumulator, "mel", 1.0)
    _add(trial, trial.call(size), "mel", 8.0)
    _add(trial, accumulator, "mel", 2.0)
    value = reported(trial, accumulator.as_dict(), "mel")
    expect_mean(value, [1.0, 2.0], "with a second accumulator in use, the loss")


@KIND.must(
    given={"size": st.integers(1, 5), "vectors": st.lists(st.lists(VALUES, min_size=1, max_size=4), min_size=1)},
    pinned=[
        {"size": 3, "vectors": [[1.0, 2.0]]},
        {"size": 2, "vectors": [[1.0], [2.0, 3.0], [4.0, 5.0, 6.0]]},
        # Zeros and negatives are values, not marks of unfilled rows.
        {"size": 4, "vectors": [[0.0, 0.0], [-1.0, 0.0]]},
    ],
    cost=2,
    applies=HISTOGRAMS,
)
def histogram(trial: AccumulatorTrial, size: int, vectors: list[list[float]]) -> None:
    """A name that contains `_histogram` takes vectors of any length, and gives their concatenation, oldest first.

    A subject without this feature declares `histograms=False`.

    Codebook usage is plotted as one mean, or with a false spike at zero, or the last short batch crashes the run.
    """
    accumulator = trial.call(size)
    _add(trial, accumulator, "codes_histogram", *vectors)
    got = as_tensor(reported(trial, accumulator.as_dict(), "codes_histogram"), "the histogram").tolist()
    wanted = [value for vector in _kept(trial, vectors, size) for value in vector]
    hint = "" if isinstance(got, list) else " (if it has no histograms, declare histograms=False)"
    expect(got == wanted, f"the histogram is {brief(got)}, not {brief(wanted)}{hint}")


def _histogram_of(trial: AccumulatorTrial, report: Any) -> list[float]:
    return as_tensor(reported(trial, report, "codes_histogram"), "the histogram").flatten().tolist()


def _with_histogram(trial: AccumulatorTrial, vector: torch.Tensor) -> Any:
    """An accumulator that holds ``vector``. One that can't is left to ``histogram`` to report."""
    if trial.traits.histograms:
        with contextlib.suppress(Exception):
            accumulator = trial.call(3)
            accumulator.add_loss("codes_histogram", vector)
            if _histogram_of(trial, accumulator.as_dict()) == vector.tolist():
                return accumulator
    raise NotApplicable("the subject keeps no histograms")


@KIND.must(
    given={"size": st.integers(1, 3), "increments": st.lists(NAMES, min_size=1, max_size=12)},
    pinned=[{"size": 2, "increments": ["kl"] * 5 + ["mel"]}],
    cost=2,
)
def counters(trial: AccumulatorTrial, size: int, increments: list[str]) -> None:
    """A counter is reported under its own name with its number of increments, and leaves the losses alone.

    Skipped steps go unreported, or their count replaces the loss of the same name.
    """
    accumulator = trial.call(size)
    need(accumulator, "increment_metric")
    # Without a prefix, a loss and a counter of one name would need the same key.
    loss = "mel" if trial.traits.prefix else "total"
    _add(trial, accumulator, loss, 0.5)
    for name in increments:
        accumulator.increment_metric(name)
    report = accumulator.as_dict()
    for name, count in Counter(increments).items():
        expect(name in report, f"as_dict() has no counter {name!r}, only {brief(list(report))}")
        got = as_number(report[name], f"counter {name!r}")
        expect(got == count, f"counter {name!r} is {got:g} after {count} increments")
    expect_mean(reported(trial, report, loss), [0.5], f"beside the counters, the loss {loss!r}")


_FORMS: dict[str, Callable[[float, torch.device], Any]] = {
    "tensor": lambda value, device: torch.tensor(float(value), device=device),
    "float": lambda value, device: float(value),
    "int": lambda value, device: int(value),
    "tensor of shape (1,)": lambda value, device: torch.tensor([float(value)], device=device),
    "numpy.float32": lambda value, device: np.float32(value),
    "numpy.float64": lambda value, device: np.float64(value),
    "float64 tensor": lambda value, device: torch.tensor(value, dtype=torch.float64, device=device),
    "int64 tensor": lambda value, device: torch.tensor(int(value), device=device),
}


@KIND.must(
    given={"forms": st.lists(st.sampled_from(list(_FORMS)), min_size=1, max_size=4)},
    pinned=[{"forms": [form, form]} for form in _FORMS] + [{"forms": list(_FORMS)}, {"forms": ["int", "tensor"]}],
    cost=2,
)
def accepts_numbers(trial: AccumulatorTrial, forms: list[str]) -> None:
    """Python numbers, NumPy numbers and one-element tensors of any dtype can be mixed under one name.

    Half-precision tensors are summed in a wider type.

    The run crashes at its first log line, or under mixed precision logs an infinite loss.
    """
    accumulator = trial.call(10)
    # Fractions show a buffer that took an integer dtype from its first value.
    values = [_FORMS[form](number + 0.25, trial.device) for number, form in enumerate(forms, 1)]
    history = [float(value) for value in values]
    for value in values:
        accumulator.add_loss("mel", value)
    _expect_loss(trial, accumulator, "mel", history, 10)


@accepts_numbers.also(pinned=metering.HALF_CASES)
def _half_precision(trial: AccumulatorTrial, dtype: torch.dtype, value: float, count: int) -> None:
    accumulator = trial.call(count)
    for _ in range(count):
        accumulator.add_loss("mel", torch.tensor(value, dtype=dtype, device=trial.device))
    metering.expect_half_mean(reported(trial, accumulator.as_dict(), "mel"), dtype, value, count)


@KIND.must()
def releases_graph(trial: AccumulatorTrial) -> None:
    """Adding a loss doesn't keep its autograd graph alive.

    Every stored step keeps its graph, and memory grows until the run dies.
    """
    accumulator = trial.call(3)
    metering.expect_graph_released(trial, lambda loss: accumulator.add_loss("mel", loss))


@releases_graph.also()
def _histogram_releases_graph(trial: AccumulatorTrial) -> None:
    accumulator = _with_histogram(trial, torch.ones(2, device=trial.device))
    trial.step("adding to a histogram")
    metering.expect_graph_released(trial, lambda vector: accumulator.add_loss("codes_histogram", vector), (2,))


@KIND.must(given={"value": VALUES}, cost=12)
def snapshots(trial: AccumulatorTrial, value: float) -> None:
    """A tensor and the history that it joined are independent: changing either leaves the other alone.

    `loss /= steps` rewrites the history, or logging changes the loss that is about to be backpropagated.
    """
    accumulator, loss = trial.call(3), torch.tensor(value, device=trial.device)
    accumulator.add_loss("mel", loss)
    _add(trial, accumulator, "mel", 2.0)
    expect_close(loss, value, "after a second add_loss, the caller's first tensor")
    loss += 1
    expect_mean(reported(trial, accumulator.as_dict(), "mel"), [value, 2.0], "after `loss += 1`, the mean")


@snapshots.also(pinned=[{"values": [1.0, 2.0]}])
def _histogram_snapshots(trial: AccumulatorTrial, values: list[float]) -> None:
    vector = torch.tensor(values, device=trial.device)
    accumulator = _with_histogram(trial, vector)
    vector += 1
    got = _histogram_of(trial, accumulator.as_dict())
    expect(got == values, f"after `vector += 1`, the histogram is {brief(got)}, not {brief(values)}")


@KIND.must(
    given={"size": SIZES, "before": SOME_VALUES, "after": st.lists(VALUES, max_size=3)},
    pinned=[{"size": 5, "before": [1.0, 2.0], "after": [6.0]}],
    cost=2,
)
def read_is_pure(trial: AccumulatorTrial, size: int, before: list[float], after: list[float]) -> None:
    """Calling `as_dict()` changes nothing, and what it returned doesn't change later.

    The figures depend on how often they are logged, and a second logger sees other numbers than the first.
    """
    read, unread = trial.call(size), trial.call(size)
    _add(trial, read, "mel", *before)
    first = reported(trial, read.as_dict(), "mel")
    as_first_seen = as_number(first, "the mean")
    _add(trial, read, "mel", *after)
    _add(trial, unread, "mel", *before, *after)
    wanted = as_number(reported(trial, unread.as_dict(), "mel"), "the mean")
    expect_mean(reported(trial, read.as_dict(), "mel"), [wanted], "after an earlier read, the mean", len(before) + 3)
    expect_close(as_number(first, "the mean"), as_first_seen, "the value that the first read returned")


@read_is_pure.also(pinned=[{"values": [1.0, 2.0]}])
def _reading_keeps_histograms(trial: AccumulatorTrial, values: list[float]) -> None:
    again = _with_histogram(trial, torch.tensor(values, device=trial.device)).as_dict()
    got = _histogram_of(trial, again)
    expect(got == values, f"on the second read, the histogram is {brief(got)}, not {brief(values)}")


@read_is_pure.also(pinned=[{"name": "skipped"}])
def _reading_keeps_counters(trial: AccumulatorTrial, name: str) -> None:
    accumulator = trial.call(3)
    need(accumulator, "increment_metric")
    _add(trial, accumulator, "mel", 1.0)
    accumulator.increment_metric(name)
    first = brief(accumulator.as_dict().get(name))
    second = brief(accumulator.as_dict().get(name))
    expect(first == second, f"the counter is {first} on the first read and {second} on the second")


def _report_on_rank(trial: AccumulatorTrial, values: list[list[float]]) -> tuple[bool, float]:
    accumulator = trial.call(10)
    _add(trial, accumulator, "mel", *values[trial.rank])
    explicit = hasattr(accumulator, "all_reduce")
    report = accumulator.all_reduce() if explicit else None
    return explicit, as_number(reported(trial, accumulator.as_dict() if report is None else report, "mel"), "the mean")


@KIND.must(pinned=[{"values": [[1.0], [2.0, 6.0]]}, {"values": [[8.0, 1.0, 3.0], [-2.0], [5.0, 9.0]]}])
def across_ranks(trial: AccumulatorTrial, values: list[list[float]]) -> None:
    """Reduced over ranks, a loss is the mean of all their values, so ranks with more values weigh more.

    The reduction is `all_reduce()`, or `as_dict()` itself if that communicates. Rank 0 must get the result.

    The logged loss grows with the number of GPUs, or a short last shard skews the validation score.
    """
    explicit, got = trial.on_ranks(_report_on_rank, len(values), values)[0]
    if not explicit and got == sum(values[0]) / len(values[0]):
        raise NotApplicable("the subject has no all_reduce, and as_dict() reports one rank alone")
    expect_mean(got, [value for own in values for value in own], "on rank 0, the reduced loss")


@KIND.should(pinned=[{"bad": bad, "first": first} for bad in ("text", None, [1.0, 2.0]) for first in (True, False)])
def failed_add_is_harmless(trial: AccumulatorTrial, bad: Any, first: bool) -> None:
    """A value that `add_loss` refuses leaves nothing behind.

    After an error that the training loop catches, the loss reads NaN, or logging raises.
    """
    accumulator, good = trial.call(5), [] if first else [1.0]
    _add(trial, accumulator, "mel", *good)
    try:
        accumulator.add_loss("mel", torch.tensor(bad, device=trial.device) if isinstance(bad, list) else bad)
    except Exception:
        left = accumulator.as_dict().get(f"{trial.traits.prefix}mel")
        expect(good or left is None, f"the refused value left the loss at {brief(left)}")
        _add(trial, accumulator, "mel", 2.0)
        _expect_loss(trial, accumulator, "mel", [*good, 2.0], 5)
    else:
        reject()


@KIND.should()
def counter_collision(trial: AccumulatorTrial) -> None:
    """A counter whose name is a loss's key is refused, or leaves that loss alone.

    A count is plotted in place of the loss.
    """
    accumulator = trial.call(3)
    need(accumulator, "increment_metric")
    _add(trial, accumulator, "mel", 0.5)
    try:
        accumulator.increment_metric(f"{trial.traits.prefix}mel")
        report = accumulator.as_dict()
    except Exception:
        return
    expect_mean(reported(trial, report, "mel"), [0.5], f"after increment_metric('{trial.traits.prefix}mel'), the loss")


@KIND.should()
def no_device_sync(trial: AccumulatorTrial) -> None:
    """Adding a CUDA tensor doesn't wait for the GPU.

    Each logged loss stalls the CPU until the GPU has caught up, and the GPU then idles.
    """
    if trial.device.type != "cuda":
        raise Skipped("it needs --device cuda, or --device simulated")
    accumulator, losses = trial.call(3), torch.ones(5, device=trial.device).unbind()
    accumulator.add_loss("mel", losses[0])
    torch.cuda.set_sync_debug_mode("error")
    try:
        for loss in losses[1:]:
            accumulator.add_loss("mel", loss)
    except RuntimeError as error:
        if "synchroniz" not in str(error):
            raise
        raise Violation("add_loss synchronises the device, as .item(), float() and .cpu() do") from None
    finally:
        torch.cuda.set_sync_debug_mode("default")

"""The numbers and tensors that an accumulator is given."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from hypothesis import assume, reject, strategies as st

from audioref_conformance.kinds.host_waits import waits_in
from audioref_conformance.kinds.meters import tensors
from audioref_conformance.kinds.meters.accumulator.contract import KIND
from audioref_conformance.kinds.meters.accumulator.driver import Accumulator, for_plain_numbers, with_histogram
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.requirements import VALUES
from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, Skipped, brief, expect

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


_PLAIN_FORMS = [form for form in _FORMS if "tensor" not in form]
_MIXES = [*([form, form] for form in _FORMS), list(_FORMS), _PLAIN_FORMS, ["int", "tensor"]]


def _values(trial: AccumulatorTrial, forms: list[str]) -> list[Any]:
    if for_plain_numbers(trial):
        assume(set(forms) <= set(_PLAIN_FORMS))
    # Fractions show a buffer that took an integer dtype from its first value.
    return [_FORMS[form](number + 0.25, trial.device) for number, form in enumerate(forms, 1)]


def _add_unless_refused(accumulator: Accumulator, values: list[Any]) -> None:
    try:
        for value in values:
            accumulator.give(value)
    except Exception:
        reject()


@contextlib.contextmanager
def _excused_if_plain(trial: AccumulatorTrial) -> Iterator[None]:
    try:
        yield
    except (Exception, AdapterError):
        if for_plain_numbers(trial):
            raise NotApplicable("it is written for plain numbers: see accumulator.takes_tensors") from None
        raise


@KIND.must(
    given={"forms": st.lists(st.sampled_from(list(_FORMS)), min_size=1, max_size=4)},
    pinned=[{"forms": forms} for forms in _MIXES],
    cost=2,
)
def accepts_numbers(trial: AccumulatorTrial, forms: list[str]) -> None:
    """Python numbers, NumPy numbers and one-element tensors of any dtype can be mixed under one name.

    Half-precision tensors are summed in a wider type. `add_loss` may refuse a value at once, by raising.

    The run crashes at its first log line, far from the cause, or under mixed precision logs an infinite loss.
    """
    accumulator, values = Accumulator(trial, 10), _values(trial, forms)
    history = [float(value) for value in values]
    _add_unless_refused(accumulator, values)
    accumulator.expect_average_of(history)


@accepts_numbers.also(pinned=tensors.HALF_CASES)
def _half_precision(trial: AccumulatorTrial, **case: Any) -> None:
    with _excused_if_plain(trial):
        _expect_wide_sums(trial, **case)


def _expect_wide_sums(trial: AccumulatorTrial, dtype: torch.dtype, value: float, count: int) -> None:
    accumulator = Accumulator(trial, count)
    _add_unless_refused(accumulator, [torch.tensor(value, dtype=dtype, device=trial.device) for _ in range(count)])
    tensors.expect_half_mean(accumulator, dtype, value, count)


@KIND.should(pinned=[{"forms": forms} for forms in _MIXES])
def refuses_no_number(trial: AccumulatorTrial, forms: list[str]) -> None:
    """`add_loss` takes every sort of number, in any mix.

    A loss that is switched off, and so is the int 0, or a score from NumPy, stops the run when it first comes up.
    """
    accumulator = Accumulator(trial, 10)
    for value in _values(trial, forms):
        accumulator.give(value)


@KIND.must()
def releases_graph(trial: AccumulatorTrial) -> None:
    """Adding a loss doesn't keep its autograd graph alive.

    Every stored step keeps its graph, and memory grows until the run dies.
    """
    with _excused_if_plain(trial):
        tensors.expect_graph_released(trial, Accumulator(trial, 3).give)


@releases_graph.also()
def _histogram_releases_graph(trial: AccumulatorTrial) -> None:
    accumulator = with_histogram(trial, torch.ones(2, device=trial.device))
    trial.step("adding to a histogram")
    tensors.expect_graph_released(trial, accumulator.give, (2,))


@KIND.must(given={"value": VALUES}, cost=12)
def snapshots(trial: AccumulatorTrial, value: float) -> None:
    """A tensor and the history that it joined are independent: changing either leaves the other alone.

    `loss /= steps` rewrites the history, or logging changes the loss that is about to be backpropagated.
    """
    with _excused_if_plain(trial):
        tensors.expect_snapshot(Accumulator(trial, 3), value)


@snapshots.also(pinned=[{"values": [1.0, 2.0]}])
def _histogram_snapshots(trial: AccumulatorTrial, values: list[float]) -> None:
    vector = torch.tensor(values, device=trial.device)
    accumulator = with_histogram(trial, vector)
    vector += 1
    got = accumulator.histogram()
    expect(got == values, f"after `vector += 1`, the histogram is {brief(got)}, not {brief(values)}")


@KIND.should()
def takes_tensors(trial: AccumulatorTrial) -> None:
    """A meter that is written for plain numbers refuses a tensor, or else detaches, copies and widens it.

    A meter counts as written for plain numbers if floats give a float, it does nothing to a tensor that it couldn't do
    to a float, and its code has no case for tensors but to refuse them. The *musts* then give it floats.

    One forgotten `.item()` keeps every step's graph until memory runs out, or overflows under mixed precision.
    """
    if not for_plain_numbers(trial):
        raise NotApplicable("it is written for tensors, so the musts cover this")
    _add_unless_refused(Accumulator(trial, 3), [torch.ones((), device=trial.device, requires_grad=True)])
    tensors.expect_graph_released(trial, Accumulator(trial, 3).give)
    tensors.expect_snapshot(Accumulator(trial, 3), 1.0)
    for case in tensors.HALF_CASES:
        _expect_wide_sums(trial, **case)


@KIND.should(pinned=[{"bad": bad, "first": first} for bad in ("text", None, [1.0, 2.0]) for first in (True, False)])
def failed_add_is_harmless(trial: AccumulatorTrial, bad: Any, first: bool) -> None:
    """A value that `add_loss` refuses leaves nothing behind.

    After an error that the training loop catches, the loss reads NaN, or logging raises.
    """
    accumulator, good = Accumulator(trial, 5), [] if first else [1.0]
    accumulator.add(*good)
    try:
        accumulator.give(torch.tensor(bad, device=trial.device) if isinstance(bad, list) else bad)
    except Exception:
        left = accumulator.report().get(f"{trial.traits.prefix}mel")
        expect(good or left is None, f"the refused value left the loss at {brief(left)}")
        accumulator.add(2.0)
        accumulator.expect_average_of([*good, 2.0])
    else:
        reject()


@KIND.should()
def no_device_sync(trial: AccumulatorTrial) -> None:
    """Adding a CUDA tensor doesn't wait for the GPU.

    Each logged loss stalls the CPU until the GPU has caught up, and the GPU then idles.
    """
    if trial.device.type != "cuda":
        raise Skipped("it needs --device cuda, or --device simulated")
    if for_plain_numbers(trial):
        raise NotApplicable("it is written for plain numbers")
    accumulator, losses = Accumulator(trial, 3), torch.ones(5, device=trial.device).unbind()
    accumulator.give(losses[0])
    for loss in losses[1:]:
        waits = waits_in(functools.partial(accumulator.give, loss))
        expect(not waits, "add_loss synchronises the device, as .item(), float() and .cpu() do")

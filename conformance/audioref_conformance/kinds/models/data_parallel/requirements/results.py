"""What comes out: values, gradients and their containers."""

from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance.kinds.models.data_parallel.contract import KIND
from audioref_conformance.kinds.models.data_parallel.driver import joined_output
from audioref_conformance.kinds.models.data_parallel.inputs import TOLERANCE, Probe, numbered_rows, row_numbers
from audioref_conformance.kinds.models.data_parallel.tiers import Devices, in_tiers
from audioref_conformance.kinds.models.data_parallel.traits import DataParallelTrial
from audioref_conformance.kinds.toolkit import as_tensor, brief, expect, expect_close

Pair = namedtuple("Pair", "left right")
LAYOUTS = st.recursive(
    st.just("tensor"),
    lambda inner: st.one_of(
        st.lists(inner, min_size=1, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(st.sampled_from(["mel", "wave", "mask"]), inner, min_size=1),
    ),
    max_leaves=4,
)


def _expect_plain_output(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    module, x = Probe().to(devices[0]), numbered_rows(rows, devices[0])
    expected = module(x)
    joined = joined_output(trial, trial.call(module, devices), x)
    expect_close(joined, expected, "the output", TOLERANCE)
    expect(joined.dtype == expected.dtype, f"the output is {joined.dtype}, the module's is {expected.dtype}")


@in_tiers(KIND.must, batches=[12, 24])
def output(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """For a module that treats rows independently, the output equals the plain module's, in order and dtype.

    Rows that come back in another order are scored against other rows' targets.
    """
    _expect_plain_output(trial, devices, rows)


@in_tiers(KIND.must)
def gradients(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """The gradients of the parameters and of the input equal the plain module's, also after the weights have changed.

    If a replica's gradient is lost or rescaled, or its weights are stale, the model learns from part of each batch.
    """
    module, x = Probe().to(devices[0]), numbered_rows(rows, devices[0]).requires_grad_()
    leaves = {"the input": x, **dict(module.named_parameters())}
    wrapper, slopes = trial.call(module, devices), torch.randn(rows, 2, dtype=x.dtype, device=x.device)
    for step in (1, 2):
        expected = torch.autograd.grad(module(x), list(leaves.values()), slopes)
        joined = joined_output(trial, wrapper, x)
        expect(joined.requires_grad, "the output doesn't require grad")
        expect(joined.shape == slopes.shape, f"the output has shape {tuple(joined.shape)}, expected {(rows, 2)}")
        joined.backward(slopes)
        for (name, leaf), wanted in zip(leaves.items(), expected, strict=True):
            expect(leaf.grad is not None, f"{name} got no gradient in step {step}")
            expect_close(leaf.grad, wanted, f"in step {step}, the gradient of {name}", TOLERANCE)
            leaf.grad = None
        with torch.no_grad():
            module.gain.add_(1)


@in_tiers(KIND.must, given={})
def any_batch_size(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """Every row comes back once, also when the batch is uneven or smaller than the number of devices.

    The last batch of an epoch has any size, so the run crashes hours in, or evaluation silently leaves items out.
    """
    _expect_plain_output(trial, devices, rows)


def _fill(layout: Any, make: Callable[[Any], Any]) -> Any:
    """``layout`` with each leaf replaced by what ``make`` gives for it."""
    if isinstance(layout, Mapping):
        return {key: _fill(item, make) for key, item in layout.items()}
    if isinstance(layout, list | tuple):
        items = [_fill(item, make) for item in layout]
        return Pair(*items) if isinstance(layout, Pair) else type(layout)(items)
    return None if layout is None else make(layout)


def _paired_leaves(actual: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Tensor]]:
    if isinstance(expected, Tensor):
        yield path, actual, expected
    elif isinstance(expected, dict):
        alike = isinstance(actual, Mapping) and set(actual) == set(expected)
        expect(alike, f"{path} is {brief(actual)}, expected the keys {list(expected)}")
        for key, item in expected.items():
            yield from _paired_leaves(actual[key], item, f"{path}[{key!r}]")
    elif expected is None:
        expect(actual is None, f"{path} is {brief(actual)}, expected None")
    else:
        # A list unpacks as a tuple does, but only a named tuple has fields.
        wanted = Pair if isinstance(expected, Pair) else list | tuple
        alike = isinstance(actual, wanted) and len(actual) == len(expected)
        expect(alike, f"{path} is {brief(actual)}, expected a {type(expected).__name__} of {len(expected)}")
        for position, item in enumerate(expected):
            yield from _paired_leaves(actual[position], item, f"{path}[{position}]")


_EVERY_CONTAINER = {"mel": ["tensor", ("tensor", None)], "wave": Pair("tensor", "tensor")}


@in_tiers(KIND.must, given={"layout": LAYOUTS})
def nested(trial: DataParallelTrial, devices: Devices, rows: int, layout: Any = _EVERY_CONTAINER) -> None:
    """Tensors inside dicts, lists and tuples are split on the way in and joined on the way out. None stays None.

    A batch dict that isn't split goes whole to every replica, and outputs that aren't joined hold one chunk.
    """
    module = Probe(lambda replica, batch: _fill(batch, replica.transform)).to(devices[0])
    batch = _fill(layout, lambda _: numbered_rows(rows, devices[0]))
    expected = module(batch)
    for path, actual, wanted in _paired_leaves(trial.call(module, devices)(batch), expected, "output"):
        expect_close(actual, wanted, path, TOLERANCE)


@in_tiers(KIND.must, applies={"keywords": [True]})
def keywords(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """Keyword tensors are split like positional ones and other keywords reach every replica, at any batch size.

    A small last batch with `reduction="none"` starts replicas that have the keyword and no input.
    """

    def behaviour(replica: Probe, x: Tensor, offset: Tensor | None = None, power: int = 1) -> Tensor:
        expect(offset is None or len(offset) == len(x), f"the keyword tensor was not split: x has {len(x)} rows")
        return replica.transform(x if offset is None else x + offset) * power

    module = Probe(behaviour).to(devices[0])
    x, offset = numbered_rows(rows, devices[0]), numbered_rows(rows, devices[0])
    wrapper = trial.call(module, devices)
    calls: dict[str, dict[str, Any]] = {"power=2": {"power": 2}, "offset=tensor": {"offset": offset}}
    for words, kwargs in calls.items():
        with trial.during(f"wrapper(x, {words})"):
            expect_close(wrapper(x, **kwargs), module(x, **kwargs), "the output", TOLERANCE)


@in_tiers(KIND.must)
def scalars(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """A 0-d output gathers to one entry for each replica, or to the mean over the whole batch, with its gradient.

    A plain mean over uneven chunks gives the rows of the small ones more weight in the loss.
    """
    chunks = []

    def loss(replica: Probe, x: Tensor) -> Tensor:
        chunks.append(row_numbers(x))
        return replica.transform(x).mean()

    module, x = Probe(loss).to(devices[0]), numbered_rows(rows, devices[0])
    joined = joined_output(trial, trial.call(module, devices), x)
    expect([] not in chunks or trial.traits.scalars == "mean", "a replica got no rows, so its mean is NaN")
    groups = [list(range(rows))] if trial.traits.scalars == "mean" else sorted(chunks)
    expected = torch.stack([module.transform(x[group]).mean() for group in groups])
    # The weights of a mean may well be float32.
    tolerance = 8 * torch.finfo(torch.float32).eps * module.transform(x).detach().abs().max().item()
    what = f"the loss over chunks of {[len(chunk) for chunk in sorted(chunks)]} rows"
    # One replica's vector may have lost its axis, as in nn.DataParallel.
    expect_close(torch.atleast_1d(as_tensor(joined, what)), expected, what, tolerance)
    expect(joined.requires_grad, f"{what} doesn't require grad")
    (wanted,) = torch.autograd.grad(expected.sum(), module.gain)
    joined.sum().backward()
    expect(module.gain.grad is not None, f"{what} gave a parameter no gradient")
    expect_close(module.gain.grad, wanted, f"the gradient of {what}", tolerance * len(groups))


@in_tiers(KIND.must)
def ragged(trial: DataParallelTrial, devices: Devices, rows: int) -> None:
    """Outputs whose trailing shapes differ between replicas are padded at the end with `pad_value`, or else refused.

    A module that pads to its own chunk's longest item gives such outputs, and cropping them loses frames.
    """
    widths = {}

    def pad_to_longest(replica: Probe, x: Tensor) -> Tensor:
        numbers = row_numbers(x)
        width = max(numbers, default=0) + 2
        widths.update(dict.fromkeys(numbers, width))
        return x[:, 1:2].repeat(1, width)

    x = numbered_rows(rows, devices[0])
    wrapper = trial.call(Probe(pad_to_longest).to(devices[0]), devices)
    try:
        joined = joined_output(trial, wrapper, x)
    except Exception:
        if trial.traits.pad_value is None and len(set(widths.values())) > 1:
            return
        raise
    found = sorted(set(widths.values()))
    expect(
        trial.traits.pad_value is not None or len(found) == 1,
        f"outputs of {found} frames were joined to {tuple(joined.shape)}. If that is padding, declare pad_value",
    )
    expected = x.new_full((rows, found[-1]), trial.traits.pad_value or 0)
    for row, width in widths.items():
        expected[row, :width] = x[row, 1]
    expect_close(joined, expected, f"the output, joined from {found} frames,")

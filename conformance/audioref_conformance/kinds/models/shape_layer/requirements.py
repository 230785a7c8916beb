"""What a shape layer has to do."""

import numpy as np
import torch
from hypothesis import strategies as st

from audioref_conformance.kinds.models.shape_layer.contract import KIND
from audioref_conformance.kinds.models.shape_layer.driver import shaped
from audioref_conformance.kinds.models.shape_layer.inputs import LAYOUTS, Shape, drawn, numbered, pinned, sources
from audioref_conformance.kinds.models.shape_layer.traits import ShapeLayerTrial
from audioref_conformance.kinds.toolkit import expect, expect_close, must_raise

_DTYPES = [torch.float32, torch.float64, torch.float16]  # all three count exactly up to the largest case


@KIND.must(given=drawn(dtype=st.sampled_from(_DTYPES)), pinned=pinned(*({"dtype": dtype} for dtype in _DTYPES)), cost=2)
def values(trial: ShapeLayerTrial, case: tuple[Shape, Shape], dtype: torch.dtype) -> None:
    """Axis 0 and the dtype are kept. Each item's values stay in row-major order, and a crop keeps the top left ones.

    Values that move between items or axes still have a plausible shape, so the next layer trains on scrambled input.
    """
    size, shape = case
    output = shaped(trial, shape, numbered(size, trial.device, dtype))
    expect_close(output, sources(trial, size, shape), "the output")
    expect(output.dtype == dtype, f"the output is {output.dtype}, the input {dtype}")


@KIND.must(given=drawn(), pinned=pinned(), cost=2)
def gradients(trial: ShapeLayerTrial, case: tuple[Shape, Shape]) -> None:
    """Each input value gets the gradient of the output that it became, and 0 if it was cropped away.

    A layer that detaches or misroutes gradients leaves all the layers before it untrained.
    """
    size, shape = case
    x = numbered(size, trial.device).requires_grad_()
    output, origin = shaped(trial, shape, x.clone()), sources(trial, size, shape)
    expect(output.requires_grad, "the output doesn't require a gradient, though the input does")
    expect(output.shape == origin.shape, f"the output has shape {tuple(output.shape)}, expected {origin.shape}")
    output.backward(numbered(origin.shape, output.device, output.dtype) + 1)
    expected = np.zeros(size)
    expected.flat[origin.ravel()] = np.arange(origin.size) + 1
    expect(x.grad is not None, "no gradient reaches the input")
    expect_close(x.grad, expected, "the input's gradient")


@KIND.must(
    given=drawn(layout=st.sampled_from(list(LAYOUTS))), pinned=pinned(*({"layout": name} for name in LAYOUTS)), cost=2
)
def any_layout(trial: ShapeLayerTrial, case: tuple[Shape, Shape], layout: str) -> None:
    """The result is the same however the input lies in memory: transposed, channels last, strided, or a slice.

    `view` raises after a transpose or a crop, and code that follows the strides reorders features without a word.
    """
    size, shape = case
    x = numbered(size, trial.device)
    expect_close(shaped(trial, shape, LAYOUTS[layout](x)), shaped(trial, shape, x), "the output")


@KIND.should(
    applies={"operation": ["reshape", "crop"]},
    pinned=lambda trial: [
        {"size": (4, 1, 2, 3), "shape": shape}
        for shape in ([(3, 3), (2, 4)] if trial.traits.operation == "crop" else [(3,), (4, 3)])
    ],
)
def rejects_misfit(trial: ShapeLayerTrial, size: Shape, shape: Shape) -> None:
    """A crop larger than the input, or a shape that holds another number of values than an item, is an error.

    A slice quietly comes out smaller, and `view(-1, ...)` quietly changes the batch size, so that rows and labels part.
    """
    with must_raise(f"an input of shape {size} is accepted for shape {shape}"):
        shaped(trial, shape, numbered(size, trial.device))

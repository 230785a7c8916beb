"""Fits a module that takes lengths or a mask to the kind ``padded_module``."""

from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.model_calls import modules_behind
from audioref_conformance.rehearsal.parts import Padded
from audioref_conformance.rehearsal.values import Code, Missing, Name, code
from audioref_conformance.target_writing.evidence import Evidence, call_of_module, leaves, recipe_of
from audioref_conformance.target_writing.source import Adapter, Unfit

_LAYOUTS = {(2, 1): "BT", (3, 1): "BTD", (3, 2): "BDT"}
_MORE_FRAMES = 32


def fit(part: Padded, adapter: Adapter, evidence: Evidence) -> None:
    adapter.body = [code("module = {}", recipe_of(part))]
    if part.marks is None:
        adapter.body.append(code("return lambda x, lengths: {}", call_of_module(part.call)))
        tensors = [name for name, value in part.call.items() if isinstance(value, Missing)]
        raise Unfit(f"it takes the tensors {', '.join(tensors)}, and this kind gives one and its lengths")
    if (layout := _LAYOUTS.get((len(part.shape), part.time_axis))) is None:
        raise Unfit(f"its input has the shape {part.shape}, and this kind gives two or three axes")
    adapter.traits = {"layout": layout} | ({"width": part.shape[layout.index("D")]} if "D" in layout else {})
    if part.pads_with_zeros:
        adapter.traits["padding"] = "zeros"
    evidence.module(part)

    call = call_of_module(part.call | {part.data: code("x"), part.marks.name: _marks(part)})
    start = [*adapter.body, code(""), code("def forward(x, lengths):")]
    if part.marks.form == "mask":
        start.append(code("    mask = torch.arange(x.shape[{}], device=x.device) < lengths[:, None]", part.time_axis))
    start.append(code("    result = {}", call))
    adapter.body = [*start, code("    return result"), code(""), code("return forward")]
    forward = evidence.subject(adapter)()
    modules_behind(forward).eval()
    (place, short), (_, long) = (_first_output(forward, part, more) for more in (0, _MORE_FRAMES))
    if not short.allclose(_first_output(forward, part, 0)[1], atol=1e-5, equal_nan=True):
        raise Unfit("it draws random numbers in evaluation too, so two calls can't be compared")
    grown = [axis for axis, sizes in enumerate(zip(short.shape, long.shape, strict=True)) if sizes[0] != sizes[1]]
    if short.ndim < 2 or len(grown) > 1:
        raise Unfit("its output is neither frames nor one vector for each item")
    if grown and grown != [part.time_axis]:
        adapter.traits["output_time_axis"] = grown[0]
    adapter.body[len(start)] = code("    return {}", place)


def _marks(part: Padded) -> Code:
    """The run's own form of the lengths."""
    assert part.marks
    marks, width = part.marks, code("x.shape[{}]", part.time_axis)
    dtype = Name("torch", "float32" if "16" in marks.dtype else marks.dtype)  # As without autocast.
    if marks.form == "lengths":
        return code("lengths" + ".to({})" * (marks.dtype != "int64"), dtype)
    if marks.form == "shares":
        return code("lengths / {}", width)
    shape = (code("len(x)"), *(1 if size == 1 else -1 for size in marks.shape[1:]))
    is_plain = (marks.real, marks.padding) == (1, 0)
    mask = code("mask") if is_plain else code("torch.where(mask, {}, {})", marks.real, marks.padding)
    return code("{}.to({}).view{}", mask, dtype, shape)


@torch.no_grad()
def _first_output(forward: Any, part: Padded, more: int) -> tuple[Code, Tensor]:
    shape = [size + more * (axis == part.time_axis) for axis, size in enumerate(part.shape)]
    generator = torch.Generator().manual_seed(0)
    x = torch.ones(shape, dtype=torch.long) if part.takes_ids else torch.randn(shape, generator=generator)
    result = forward(x, torch.full(shape[:1], shape[part.time_axis]))
    for place, value in leaves(result):
        if isinstance(value, Tensor) and value.is_floating_point():
            return place, value
    raise Unfit("it returns no frames")

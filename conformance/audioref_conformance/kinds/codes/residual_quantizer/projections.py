"""Which projections a stack's adapter should supply, in words. None means that no need was seen."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.driver import batch
from audioref_conformance.kinds.codes.oracle import agree
from audioref_conformance.kinds.codes.projections import chooses, layer_given, searched_layer, watched_call
from audioref_conformance.kinds.codes.residual_quantizer.driver import Stack
from audioref_conformance.kinds.toolkit import AdapterError


def expect_equal_widths(stack: Stack, codebook: Tensor) -> None:
    """For the first call: the hooks must lead from the input's width to the codes', and back."""
    residual = stack.through("before_stages", torch.ones(180, 8))
    searched = stack.through("project_in", residual, 0).shape[1]
    part = stack.through("project_out", codebook[:1].expand(180, -1), 0)
    problems = []
    if searched != codebook.shape[1]:
        remedy = on_the_way_in(stack) or "supply project_in or before_stages"
        problems.append(f"codes have {codebook.shape[1]} numbers and inputs {searched}; {remedy}")
    if (decoded := stack.through("after_stages", part).shape[1]) != 8:
        remedy = on_the_way_out(stack) or "supply project_out or after_stages"
        problems.append(f"codes give {decoded} numbers and outputs have 8; {remedy}")
    if not problems and part.shape != residual.shape:
        raise AdapterError(
            f"a stage is given {residual.shape[1]} numbers and gives {part.shape[1]}: layers in each stage are "
            "project_in and project_out, and those round the whole stack are before_stages and after_stages"
        )
    if problems:
        raise AdapterError("\n".join(problems))


@torch.no_grad()
def on_the_way_in(stack: Stack) -> str | None:
    """``stack`` has been warmed up, and has at least two stages."""
    call, layers = watched_call(stack, batch(0))
    first, second = (searched_layer(layers, call.before[stage], call.indices[stage]) for stage in (0, 1))
    latents = stack.through("project_in", stack.through("before_stages", call.x), 0)
    if not first or chooses(latents, call.before[0], call.indices[0]):
        return None
    if second:
        return f"each stage searches a layer's output, stage 0 that of {first}: supply project_in"
    return f"the stages work on the output of {first}: supply before_stages"


@torch.no_grad()
def on_the_way_out(stack: Stack) -> str | None:
    """``stack`` has been warmed up."""
    call, layers = watched_call(stack, batch(0))
    codes = [codebook[indices] for codebook, indices in zip(call.before, call.indices, strict=True)]
    if "project_out" not in stack.hooks and (layer := layer_given(layers, codes[0])):
        return f"each stage's codes pass through a layer, stage 0's through {layer}: supply project_out"
    total = torch.stack([stack.through("project_out", chosen, stage) for stage, chosen in enumerate(codes)]).sum(0)
    is_the_output = total.shape == call.values.shape and agree(call.values, total)
    if "after_stages" not in stack.hooks and not is_the_output and (layer := layer_given(layers, total)):
        return f"the stages' sum passes through {layer}: supply after_stages"
    return None

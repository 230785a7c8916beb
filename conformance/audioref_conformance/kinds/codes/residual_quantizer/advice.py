"""What a stack's adapter should supply, in words. Each function gives None unless it has seen the need."""

import torch

from audioref_conformance.kinds.codes.oracle import agree
from audioref_conformance.kinds.codes.projections import Layer, chooses, layer_given, searched_layer, watching
from audioref_conformance.kinds.codes.residual_quantizer.driver import Call, Stack


def _watched_call(stack: Stack) -> tuple[Call, list[Layer]]:
    with stack.evaluating(), watching(stack.module) as layers:
        return stack.call_on_noise(0), layers


@torch.no_grad()
def on_the_way_in(stack: Stack) -> str | None:
    """``stack`` has been warmed up, and has at least two stages."""
    call, layers = _watched_call(stack)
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
    call, layers = _watched_call(stack)
    codes = [codebook[indices] for codebook, indices in zip(call.before, call.indices, strict=True)]
    if "project_out" not in stack.hooks and (layer := layer_given(layers, codes[0])):
        return f"each stage's codes pass through a layer, stage 0's through {layer}: supply project_out"
    total = torch.stack([stack.through("project_out", chosen, stage) for stage, chosen in enumerate(codes)]).sum(0)
    is_the_output = total.shape == call.values.shape and agree(call.values, total)
    if "after_stages" not in stack.hooks and not is_the_output and (layer := layer_given(layers, total)):
        return f"the stages' sum passes through {layer}: supply after_stages"
    return None

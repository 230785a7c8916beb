"""Which projections a quantiser's adapter should supply, in words. None means that no need was seen."""

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref_conformance.kinds.codes.driver import noise
from audioref_conformance.kinds.codes.oracle import RELATIVE, agree, gradients
from audioref_conformance.kinds.codes.projections import chooses, is_affine, layer_given, searched_layer, watched_call
from audioref_conformance.kinds.codes.quantizer.driver import Call, Driver
from audioref_conformance.kinds.toolkit import AdapterError


def expect_equal_widths(quantizer: Driver, codebook: Tensor) -> None:
    """For the first call: the hooks must lead from the input's width to the codes', and back."""
    code, vector = codebook.shape[1], quantizer.dim
    searched = quantizer.latents(torch.ones(2, vector)).shape[1]
    decoded = quantizer.through("project_out", codebook[:2]).shape[1]
    problems = []
    if searched != code:
        remedy = on_project_in(quantizer) or "supply project_in"
        problems.append(f"codes have {code} numbers and inputs {searched}; {remedy}")
    if decoded != vector:
        remedy = on_project_out(quantizer) or "supply project_out"
        problems.append(f"codes give {decoded} numbers and outputs have {vector}; {remedy}")
    if problems:
        raise AdapterError("\n".join(problems))


def on_project_in(quantizer: Driver) -> str | None:
    """``quantizer`` has been warmed up."""
    call, layers = watched_call(quantizer, noise(0, 126, quantizer.dim))
    latents, supplied = quantizer.latents(call.x), "project_in" in quantizer.hooks
    if not chooses(latents, call.before, call.indices):
        if layer := searched_layer(layers, call.before, call.indices):
            return f"the search sees the output of {layer}: supply project_in, to do all that is done to x up to there"
        return None
    call = quantizer.call(call.x)
    if supplied or not _ignores_length(call):
        return None
    return "the loss ignores each vector's length, as if x were normalised first: supply project_in to do that"


def _ignores_length(call: Call) -> bool:
    gradient = gradients(call.objective(), [call.x]).view_as(call.x)
    along_x = (gradient * F.normalize(call.x.detach(), dim=1)).sum(1)
    return bool(along_x.abs().max() < RELATIVE * gradient.abs().max())


def on_project_out(quantizer: Driver) -> str | None:
    """``quantizer`` has been warmed up."""
    call, layers = watched_call(quantizer, noise(0, 126, quantizer.dim))
    codes, values = call.before[call.indices], call.values.double()
    with torch.no_grad():
        decoded = quantizer.through("project_out", codes)
    if decoded.shape == values.shape and agree(values, decoded):
        return None
    if layer := layer_given(layers, codes):
        return f"the codes then pass through {layer}: supply project_out, to do all that is done to them from there"
    unit_codes = F.normalize(codes, dim=1)
    if layer_given(layers, unit_codes) or (codes.shape == values.shape and agree(values, unit_codes)):
        return "codes are normalised when they are looked up: let codebook() return them normalised"
    if "project_out" not in quantizer.hooks and is_affine(values, codes):
        return "the outputs are a linear map of their codes: if that is meant, supply it as project_out"
    return None

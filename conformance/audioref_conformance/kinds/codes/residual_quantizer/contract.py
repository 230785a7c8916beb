"""What a residual quantiser's adapter returns, and the variations that it may declare."""

from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.codes.driver import PLAIN_SIZE, USE_TOKENIZER, Hook, RefusedSizes
from audioref_conformance.kinds.codes.other_designs import is_grid, refuse_sampled_codes
from audioref_conformance.kinds.codes.residual_quantizer import advice
from audioref_conformance.kinds.codes.residual_quantizer.driver import Stack
from audioref_conformance.kinds.codes.residual_quantizer.traits import ResidualQuantizerTraits, ResidualQuantizerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind


class ResidualQuantizer(TypedDict, total=False):
    """Only ``module`` and ``codebooks`` are required. Tensors are in the declared ``layout``.

    Attributes:
        module: Holds all the state.
        codebooks: ``codebooks()`` gives each stage's (K, code size) tensor, in order.
        forward: ``forward(x)`` or ``forward(x, mask)`` gives ``(values, indices, loss)``, with a scalar loss over all
            stages; or ``(values, indices)`` if the loss is implicit or there is none. Indices have the stages on any
            one axis; a stage left out is −1, absent, or present and unused. By default, the module itself.
        decode: ``decode(indices)`` gives the values. The indices come as one int64 tensor.
        project_in: ``project_in(stage, residual)`` is what that stage searches and commits.
        project_out: ``project_out(stage, codes)`` is what that stage adds to the sum.
        before_stages: ``before_stages(x)`` is what the first stage is given, if a layer comes before the whole stack.
        after_stages: ``after_stages(sum)`` is the output, if a layer comes after the whole stack.
        after_step: ``after_step()`` does what the training loop does after each step, such as averaging buffers.
        after_load: ``after_load()`` does what the training loop does after ``load_state_dict``.
    """

    module: nn.Module
    codebooks: Hook
    forward: Hook
    decode: Hook
    project_in: Hook
    project_out: Hook
    before_stages: Hook
    after_stages: Hook
    after_step: Hook
    after_load: Hook


def smoke(trial: ResidualQuantizerTrial) -> None:
    try:
        stack = Stack(trial, stages=3, size=5)  # Unlike dim, which tells rows from columns.
    except RefusedSizes:
        stack = Stack(trial, stages=3, size=PLAIN_SIZE)
    first = stack.warm_up().after[0]
    if trial.traits.inference_only and (first == first[0]).all():
        raise AdapterError("all codes are equal, as they may be before weights are loaded: fill them with noise")
    if is_grid(first):
        raise AdapterError(f"the codes are a fixed grid, as in FSQ or LFQ: {USE_TOKENIZER}")
    refuse_sampled_codes(stack, lambda: Stack(trial, 3, stack.size), _first_indices)
    _expect_equal_widths(stack, first)


def _first_indices(stack: Stack, x: Tensor) -> Tensor:
    return stack.call(x).indices[:1].T.double()


def _expect_equal_widths(stack: Stack, codebook: Tensor) -> None:
    residual = stack.through("before_stages", torch.ones(180, 8))
    searched = stack.through("project_in", residual, 0).shape[1]
    part = stack.through("project_out", codebook[:1].expand(180, -1), 0)
    problems = []
    if searched != codebook.shape[1]:
        remedy = advice.on_the_way_in(stack) or "supply project_in or before_stages"
        problems.append(f"codes have {codebook.shape[1]} numbers and inputs {searched}; {remedy}")
    if (decoded := stack.through("after_stages", part).shape[1]) != 8:
        remedy = advice.on_the_way_out(stack) or "supply project_out or after_stages"
        problems.append(f"codes give {decoded} numbers and outputs have 8; {remedy}")
    if not problems and part.shape != residual.shape:
        raise AdapterError(
            f"a stage is given {residual.shape[1]} numbers and gives {part.shape[1]}: layers in each stage are "
            "project_in and project_out, and those round the whole stack are before_stages and after_stages"
        )
    if problems:
        raise AdapterError("\n".join(problems))


KIND = Kind(
    name="residual_quantizer",
    summary="A stack of vector quantisers, each coding what the earlier ones left.",
    arguments=("dim", "size", "stages", "dropout"),
    returns="a dict with `module` and `codebooks`; optionally `forward`, `decode`, `project_in`, `project_out`, "
    "`before_stages`, `after_stages`, `after_step` and `after_load`",
    smoke=smoke,
    traits=ResidualQuantizerTraits,
    preload=("torch._dynamo",),  # DistributedDataParallel imports it, in every rank.
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)

"""What a residual quantiser's adapter returns, and the variations that it may declare."""

from pathlib import Path
from typing import TypedDict

from torch import nn

from audioref_conformance.kinds.quantizer.adapter import Hook
from audioref_conformance.kinds.residual_quantizer.driver import Stack
from audioref_conformance.kinds.residual_quantizer.traits import ResidualQuantizerTraits, ResidualQuantizerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind


class ResidualQuantizer(TypedDict, total=False):
    """Only ``module`` and ``codebooks`` are required. Tensors are in the declared ``layout``.

    Attributes:
        module: Holds all the state.
        codebooks: ``codebooks()`` gives each stage's (K, code size) tensor, in order.
        forward: ``forward(x)`` gives ``(values, indices, loss)``, with a scalar loss over all stages; or
            ``(values, indices)`` if the loss is implicit. Indices have the stages on any one axis; a stage left out
            is −1, absent, or present and unused. By default, the module itself.
        decode: ``decode(indices)`` gives the values. The indices come as one int64 tensor.
        project_in: ``project_in(stage, residual)`` is what that stage searches and commits.
        project_out: ``project_out(stage, codes)`` is what that stage adds to the output.
    """

    module: nn.Module
    codebooks: Hook
    forward: Hook
    decode: Hook
    project_in: Hook
    project_out: Hook


def smoke(trial: ResidualQuantizerTrial) -> None:
    stack = Stack(trial, stages=3, size=5)
    shapes = [tuple(codebook.shape) for codebook in stack.codebooks()]
    if [shape[0] for shape in shapes] != [5] * 3:
        raise AdapterError(f"codebooks() gives shapes {shapes}, but stages=3, size=5 asks for 3 with 5 rows each")
    x = stack.warm_up().x
    if (width := stack.through("project_in", x, 0).shape[1]) != shapes[0][1]:
        raise AdapterError(f"codes have {shapes[0][1]} numbers and inputs {width}: supply project_in")


KIND = Kind(
    name="residual_quantizer",
    summary="A stack of vector quantisers, each coding what the earlier ones left.",
    arguments=("dim", "size", "stages", "dropout"),
    returns="a dict with `module` and `codebooks`; optionally `forward`, `decode`, `project_in` and `project_out`",
    smoke=smoke,
    traits=ResidualQuantizerTraits,
    preload=("torch._dynamo",),  # DistributedDataParallel imports it, in every rank.
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)

"""What a quantiser's adapter returns, and the variations that it may declare."""

from pathlib import Path
from typing import TypedDict

import torch
from torch import nn

from audioref_conformance.kinds.quantizer.adapter import Hook
from audioref_conformance.kinds.quantizer.driver import Driver
from audioref_conformance.kinds.quantizer.traits import QuantizerTraits, QuantizerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind


class Quantizer(TypedDict, total=False):
    """Only ``module`` and ``codebook`` are required. Tensors are in the declared ``layout``.

    Attributes:
        module: Holds all the state.
        codebook: ``codebook()`` is the (K, code size) tensor that outputs are looked up in, not detached.
        forward: ``forward(x)`` or ``forward(x, mask)`` gives ``(values, indices, loss)``, with one index per vector
            and a scalar loss; or ``(values, indices)`` if the loss is implicit. By default, the module itself.
        project_in: What is done to ``x`` before the search and the loss, such as a projection or a normalisation.
        project_out: What is done to the codes afterwards.
    """

    module: nn.Module
    codebook: Hook
    forward: Hook
    project_in: Hook
    project_out: Hook


def smoke(trial: QuantizerTrial) -> None:
    quantizer = Driver(trial, dim=8, size=5)
    call = quantizer.warm_up()
    if len(call.after) != 5:
        raise AdapterError(f"codebook() has shape {tuple(call.after.shape)}, but size=5 asks for 5 rows")
    if (width := quantizer.latents(torch.ones(2, 8)).shape[1]) != call.after.shape[1]:
        raise AdapterError(f"codes have {call.after.shape[1]} numbers and inputs {width}: supply project_in")
    if trial.traits.update == "gradient" and not quantizer.codebook_parameters():
        raise AdapterError("update='gradient', but codebook() depends on no parameter of the module: is it detached?")


KIND = Kind(
    name="quantizer",
    summary="A vector quantiser with one codebook, which learns by gradient or by moving average.",
    arguments=("dim", "size", "data_init", "revival"),
    returns="a dict with `module` and `codebook`; optionally `forward`, `project_in` and `project_out`",
    smoke=smoke,
    traits=QuantizerTraits,
    preload=("torch._dynamo",),  # DistributedDataParallel imports it, in every rank.
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)

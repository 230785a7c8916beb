"""What a quantiser's adapter returns, and the variations that it may declare."""

from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor, nn

from audioref_conformance.kinds.codes.driver import PLAIN_SIZE, USE_TOKENIZER, Hook, RefusedSizes, noise
from audioref_conformance.kinds.codes.other_designs import is_grid, refuse_sampled_codes
from audioref_conformance.kinds.codes.quantizer import advice
from audioref_conformance.kinds.codes.quantizer.driver import Driver
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTraits, QuantizerTrial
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
        after_step: ``after_step()`` does what the training loop does after each step, such as averaging buffers.
        after_load: ``after_load()`` does what the training loop does after ``load_state_dict``.
    """

    module: nn.Module
    codebook: Hook
    forward: Hook
    project_in: Hook
    project_out: Hook
    after_step: Hook
    after_load: Hook


def smoke(trial: QuantizerTrial) -> None:
    try:
        quantizer = Driver(trial, size=5)  # Unlike dim, which tells rows from columns.
    except RefusedSizes:
        quantizer = Driver(trial, size=PLAIN_SIZE)
    size, x = quantizer.size, noise(-1, 8 * quantizer.size, 8)
    indices = quantizer.run(quantizer.laid_out(x))[1]
    quantizer.after_step()
    if indices.numel() != len(x):
        raise AdapterError(
            f"{len(x)} vectors give indices of shape {tuple(indices.shape)}, not one each. If they are stages, use "
            f"ac.residual_quantizer; if groups, heads or another frame rate, {USE_TOKENIZER}"
        )
    codebook = quantizer.codebook()
    if trial.traits.update != "frozen" and is_grid(codebook):
        raise AdapterError(f"the codes are a fixed grid, as in FSQ or LFQ: {USE_TOKENIZER}")
    refuse_sampled_codes(quantizer, lambda: Driver(trial, size=size), lambda each, x: each.call(x).values.detach())
    _expect_equal_widths(quantizer, codebook)
    if trial.traits.update == "gradient" and not quantizer.codebook_parameters():
        raise AdapterError("update='gradient', but codebook() depends on no parameter of the module: is it detached?")


def _expect_equal_widths(quantizer: Driver, codebook: Tensor) -> None:
    code, vector = codebook.shape[1], quantizer.dim
    searched = quantizer.latents(torch.ones(2, vector)).shape[1]
    decoded = quantizer.through("project_out", codebook[:2]).shape[1]
    problems = []
    if searched != code:
        remedy = advice.on_project_in(quantizer) or "supply project_in"
        problems.append(f"codes have {code} numbers and inputs {searched}; {remedy}")
    if decoded != vector:
        remedy = advice.on_project_out(quantizer) or "supply project_out"
        problems.append(f"codes give {decoded} numbers and outputs have {vector}; {remedy}")
    if problems:
        raise AdapterError("\n".join(problems))


KIND = Kind(
    name="quantizer",
    summary="A vector quantiser with one codebook, which learns by gradient or by moving average.",
    arguments=("dim", "size", "data_init", "revival"),
    returns="a dict with `module` and `codebook`; optionally `forward`, `project_in`, `project_out`, "
    "`after_step` and `after_load`",
    smoke=smoke,
    traits=QuantizerTraits,
    preload=("torch._dynamo",),  # DistributedDataParallel imports it, in every rank.
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)

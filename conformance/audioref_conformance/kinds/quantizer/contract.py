"""What a quantiser's adapter returns, and the variations that it may declare."""

from typing import TypedDict

import torch
from torch import nn

from audioref_conformance.kinds.quantizer.adapter import LAYOUTS, Hook
from audioref_conformance.kinds.quantizer.driver import Driver
from audioref_conformance.kinds.toolkit import REQUIRED, AdapterError, Kind, Trait, Trial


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


SWITCH = ("never", "optional", "always")

SHARED_TRAITS = {
    "layout": Trait(REQUIRED, "The input's axes; vectors lie along D.", LAYOUTS),
    "metric": Trait("euclidean", "What makes a code the nearest.", ("euclidean", "cosine")),
    "gradient": Trait(
        "straight_through", "How the task gradient crosses the quantiser.", ("straight_through", "rotation")
    ),
    "distributed": Trait(True, "Whether it is meant to train on several ranks."),
}


def smoke(trial: Trial) -> None:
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
    traits={
        **SHARED_TRAITS,
        "update": Trait(REQUIRED, "How the codebook learns.", ("ema", "gradient")),
        "commitment": Trait(REQUIRED, "The loss's weight on (x − sg(e))².", types=(float,)),
        "codebook_weight": Trait(1.0, "The loss's weight on (sg(x) − e)², for a gradient codebook."),
        "reduction": Trait(
            "mean",
            "Squared errors are averaged over all elements, summed within a vector and then averaged, or summed.",
            ("mean", "vector", "sum"),
        ),
        "decay": Trait(None, "The moving average's decay; None leaves its rate unchecked.", types=(float, type(None))),
        "data_init": Trait(
            "never", "Whether codes start from the first training batch; 'optional' obeys the argument.", SWITCH
        ),
        "revival": Trait("never", "Whether unused codes are replaced; 'optional' obeys the argument.", SWITCH),
        "mask": Trait(False, "Whether forward takes a second argument: a bool mask without D, True on real vectors."),
        "patience": Trait(1500, "The training steps that codes may take to reach data that has moved."),
    },
    preload=("torch._dynamo",),  # DistributedDataParallel imports it, in every rank.
)

"""Check a vector quantiser: put yours in place of VectorQuantizer, then run `audioref check` on this file.

For sampled codes, groups, heads, FSQ or LFQ, use `audioref init tokenizer` instead.
"""

from typing import Any

import audioref_conformance as ac
from audioref import VectorQuantizer


@ac.quantizer(
    layout="BDT",  # The input's axes, with vectors along D: "BDT", "BTD", "TBD", "BDHW", "BHWD" or "ND".
    update="ema",  # Or "gradient", if an optimiser trains the codebook; or "frozen".
    decay=0.8,  # The moving average's, as set below. Leave it out for a gradient codebook.
    commitment=0.25,  # The weight that you mean (x − sg(e))² to have in the loss.
    codebook_weight=1.0,  # The same for (sg(x) − e)², with a gradient codebook.
    reduction="mean",  # Over all elements; "vector" sums within each vector first; "sum" only sums.
    metric="euclidean",  # Or "cosine".
    gradient="straight_through",  # Or "rotation", for the rotation trick.
    data_init="optional",  # Do codes start from the first batch? "never", "always", or "optional": as asked below.
    revival="optional",  # Are dead codes replaced? The same three choices.
    mask=True,  # Whether forward takes a second argument: a bool mask without the D axis, True on real vectors.
    distributed=True,  # False if it never trains on several ranks.
)
def my_quantizer(dim: int, size: int, data_init: bool, revival: bool) -> Any:
    # A new quantiser with `size` codes, for vectors of `dim` numbers. Where you can, choose a quick decay and an
    # early revival: checks wait up to 1,500 steps for codes to move (the trait `patience`).
    # It may raise on sizes that it doesn't take, if it takes dim=8 with size=16.
    # Rank checks call this inside a process group, so torch.distributed.is_initialized() says when to synchronise.
    module = VectorQuantizer(
        dim, size, decay=0.8, init_mode="kmeans" if data_init else "normal", max_age=5 if revival else None
    )

    def forward(x: Any, mask: Any = None) -> Any:
        # Values shaped as x, one index per vector, and the whole scalar loss (None if it is added in backward).
        values, indices, loss = module(x, mask)
        return values, indices, loss

    return {
        "module": module,  # The torch.nn.Module that holds all the state.
        "forward": forward,  # Leave it out if the module already returns these, in this order.
        "codebook": lambda: module.embedding.weight,  # (size, code size), as it is looked up. Don't detach it.
        # If x is projected or normalised before the search and the loss, or the codes afterwards, add those steps:
        # "project_in": module.in_proj, "project_out": module.out_proj,
        # If your training loop has work to do after each step, or after load_state_dict, add it, without arguments:
        # "after_step": lambda: average_over_ranks(module.buffers()), "after_load": module.rebuild_statistics,
    }

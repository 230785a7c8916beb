"""Check a residual quantiser: put yours in place of ResidualVQ, then run `audioref check` on this file.

These checks are about the stack. Check one stage as well: `audioref init quantizer`.
"""

from typing import Any

import audioref_conformance as ac
from audioref import ResidualVQ


@ac.residual_quantizer(
    layout="BDT",  # The input's axes, with vectors along D: "BDT", "BTD", "TBD", "BDHW", "BHWD" or "ND".
    dropout="optional",  # Does training leave later stages out? "never", "always", or "optional": as asked below.
    metric="euclidean",  # Or "cosine".
    gradient="straight_through",  # Or "rotation", for the rotation trick.
    per_stage_gradient=False,  # True if the input is meant to get the task gradient once from each stage.
    distributed=True,  # False if it never trains on several ranks.
)
def my_residual_quantizer(dim: int, size: int, stages: int, dropout: bool) -> Any:
    # A new stack of `stages` codebooks with `size` codes each, for vectors of `dim` numbers. Turn revival off if you
    # can. Rank checks call this inside a process group, so torch.distributed.is_initialized() says when to synchronise.
    module: Any = ResidualVQ(dim, size, stages, dropout=1.0 if dropout else 0.0, max_age=None)

    def forward(x: Any) -> Any:
        # Values shaped as x; indices with the stages on any axis (−1 or absent if left out); one scalar loss.
        values, indices, loss = module(x)
        return values, indices, loss.sum()

    return {
        "module": module,  # The torch.nn.Module that holds all the state.
        "forward": forward,  # Leave it out if the module already returns these, in this order.
        "codebooks": lambda: [stage.embedding.weight for stage in module.stages],  # Each (size, code size).
        "decode": module.decode,  # Optional: indices, as forward returns them, to values.
        # If each stage projects or normalises before its search and loss, or its codes afterwards, add those steps:
        # "project_in": lambda stage, x: module.stages[stage].in_proj(x),
        # "project_out": lambda stage, codes: module.stages[stage].out_proj(codes),
    }

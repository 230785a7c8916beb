"""Check a residual quantiser: put yours in place of ResidualVQ, then run `audioref check` on this file.

These checks are about the stack. Check one stage as well: `audioref init quantizer`.
For sampled codes, groups, stages at several frame rates, FSQ or LFQ, use `audioref init tokenizer` instead.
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
    mask=True,  # Whether forward takes a second argument: a bool mask without the D axis, True on real vectors.
    loss_free=False,  # True if it has no loss of its own.
    inference_only=False,  # True if it is never trained. Then fill its codebooks with noise, if they start as zeros.
    distributed=True,  # False if it never trains on several ranks.
)
def my_residual_quantizer(dim: int, size: int, stages: int, dropout: bool) -> Any:
    # A new stack of `stages` codebooks with `size` codes each, for vectors of `dim` numbers. Turn revival off if you
    # can. It may raise on sizes that it doesn't take, if it takes dim=8 with size=16 and stages=3.
    # Rank checks call this inside a process group, so torch.distributed.is_initialized() says when to synchronise.
    module: Any = ResidualVQ(dim, size, stages, dropout=1.0 if dropout else 0.0, max_age=None)

    def forward(x: Any, mask: Any = None) -> Any:
        # Values shaped as x; indices with the stages on any axis; one scalar loss, or None if it is added in backward.
        # The indices of a stage that is left out may be −1, absent, or present and unused.
        values, indices, loss = module(x, mask)
        return values, indices, loss.sum()

    return {
        "module": module,  # The torch.nn.Module that holds all the state.
        "forward": forward,  # Leave it out if the module already returns these, in this order.
        "codebooks": lambda: [stage.embedding.weight for stage in module.stages],  # Each (size, code size).
        "decode": module.decode,  # Optional: forward's indices, as one int64 tensor, to values.
        # If each stage projects or normalises before its search and loss, or its codes afterwards, add those steps:
        # "project_in": lambda stage, x: module.stages[stage].in_proj(x),
        # "project_out": lambda stage, codes: module.stages[stage].out_proj(codes),
        # For layers round the whole stack: "before_stages": module.in_proj, "after_stages": module.out_proj,
        # If your training loop has work to do after each step, or after load_state_dict, add it, without arguments:
        # "after_step": lambda: average_over_ranks(module.buffers()), "after_load": module.rebuild_statistics,
    }

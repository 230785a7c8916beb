"""Hints on hooks that an adapter lacks, and on features that it has and doesn't declare."""

import torch

from audioref_conformance.kinds.codes.hints import declare_mask, declare_switch, on_unsaved_state
from audioref_conformance.kinds.codes.oracle import agree, gradients
from audioref_conformance.kinds.codes.residual_quantizer import projections
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND
from audioref_conformance.kinds.codes.residual_quantizer.driver import MOST_STAGES, Stack, warmed
from audioref_conformance.kinds.codes.residual_quantizer.traits import ResidualQuantizerTrial

# If every other call draws one of four depths, this many all use the same with probability 5e-4.
_CALLS_TO_SEE_DROPOUT = 16


@KIND.hint("sums_stages", "straight_through", "every_stage_commits")
def lacks_a_layer_on_the_way_in(trial: ResidualQuantizerTrial) -> str | None:
    return projections.on_the_way_in(warmed(trial))


@KIND.hint("sums_stages", "decodes", "straight_through", "every_stage_commits", "dropout_depths")
def lacks_a_layer_on_the_way_out(trial: ResidualQuantizerTrial) -> str | None:
    return projections.on_the_way_out(warmed(trial))


@KIND.hint("straight_through", "every_stage_commits", "ranks_agree", "uneven_ranks")
def never_trains(trial: ResidualQuantizerTrial) -> str | None:
    call = warmed(trial).call_on_noise(0)
    if call.loss or gradients(call.objective(1.0), [call.x]).any():
        return None
    return "it gives no loss and passes no gradient: if it is never trained, declare inference_only=True"


@KIND.hint("every_stage_commits")
def has_no_loss(trial: ResidualQuantizerTrial) -> str | None:
    call = warmed(trial).call_on_noise(0)
    own, with_task = (gradients(call.objective(task), [call.x]) for task in (0.0, 1.0))
    if call.loss or own.any() or not with_task.any():
        return None
    return "it gives no loss: if that is meant, declare loss_free=True"


@KIND.hint("resumes", "reloads")
def lacks_after_load(trial: ResidualQuantizerTrial) -> str | None:
    return on_unsaved_state(lambda: Stack(trial, 3))


@KIND.hint(undeclared="dropout")
def drops_stages(trial: ResidualQuantizerTrial) -> str | None:
    optional = trial.assuming(dropout="optional")
    return declare_switch("dropout", lambda on: _depth_varies(Stack(optional, MOST_STAGES, dropout=on)))


@torch.no_grad()
def _depth_varies(stack: Stack) -> bool:
    stack.dropout, depths = True, set()  # So that a trace reads the depths from the output.
    for number in range(_CALLS_TO_SEE_DROPOUT):
        call = stack.call_on_noise(number, length=25)
        depths.update((call.indices >= 0).sum(0).tolist())
        # Dropout that the indices don't show is drawn for each item, so a few calls are enough.
        if number < 3 and agree(call.values, (trace := stack.trace(call)).total()):
            depths.update(trace.depths.tolist())
        if len(depths) > 1:
            return True
    return False


@KIND.hint(undeclared="mask")
def takes_a_mask(trial: ResidualQuantizerTrial) -> str | None:
    return declare_mask(warmed(trial))

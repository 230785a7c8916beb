"""What must leave no mark on the state, and what a checkpoint must hold."""

import torch

from audioref_conformance import laws
from audioref_conformance.kinds.codes.driver import batch
from audioref_conformance.kinds.codes.oracle import rounding
from audioref_conformance.kinds.codes.requirements import (
    add_history_requirements,
    expect_resumption,
    expect_same_values,
)
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND
from audioref_conformance.kinds.codes.residual_quantizer.driver import Call, Stack, joined, warmed
from audioref_conformance.kinds.codes.residual_quantizer.traits import TRAINS, ResidualQuantizerTrial
from audioref_conformance.kinds.toolkit import expect_close


@KIND.must()
def eval_is_pure(trial: ResidualQuantizerTrial) -> None:
    """Once training has begun, calls in evaluation mode change no state.

    Validation data would train the codebooks, and results would depend on how often it ran.
    """
    stack = warmed(trial)
    laws.eval_is_pure(stack.module, lambda: stack.call_on_noise(0))


@KIND.should(applies=TRAINS)
def eval_does_not_start(trial: ResidualQuantizerTrial) -> None:
    """Evaluation before the first training batch doesn't start the codebooks.

    A sanity check before training would take the codes from validation data, and hang if only one rank ran it.
    """
    stack = Stack(trial, 3)
    laws.eval_is_pure(stack.module, lambda: stack.call_on_noise(0))


@KIND.must(applies=TRAINS)
def resumes(trial: ResidualQuantizerTrial) -> None:
    """A new stack that loads a ``state_dict`` trains on as the old one does, but for which depths it draws.

    An ``after_load`` hook may rebuild the moving averages from the codes, so then only the first step's choices count.

    A flag or moving average left out of the checkpoint restarts the codebooks at every resume.
    """
    unbroken = warmed(trial)

    def compare(got: list[Call], expected: list[Call], resumed: str) -> None:
        saved = joined(expected[0].before)
        expect_close(joined(got[0].before), saved, "after loading, the codebooks", rounding(saved))
        if "after_load" in unbroken.hooks:
            chosen = [call.indices[0, :, None].double() for call in (got[0], expected[0])]
            expect_same_values(chosen[0], chosen[1], f"{resumed}, at stage 0", "in the unbroken run")
            return
        for step, (call, wanted) in enumerate(zip(got, expected, strict=True), 1):
            if unbroken.dropout and not torch.equal(unbroken.trace(call).depths, unbroken.trace(wanted).depths):
                return
            after = joined(wanted.after)
            expect_close(joined(call.after), after, f"{resumed}, {step} later the codebooks", rounding(after))

    expect_resumption(unbroken, lambda: Stack(trial, 3), [batch(step) for step in range(1, 5)], 2, compare)


add_history_requirements(KIND, lambda trial: Stack(trial, 3), TRAINS)

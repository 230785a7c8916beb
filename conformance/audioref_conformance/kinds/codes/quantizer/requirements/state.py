"""What must leave no mark on the state, and what a checkpoint must hold."""

import torch

from audioref_conformance import laws
from audioref_conformance.kinds.codes.oracle import rescaled, rounding
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Call, Driver
from audioref_conformance.kinds.codes.quantizer.inputs import FIRST, SECOND, TRAINING_RUN, with_all_features
from audioref_conformance.kinds.codes.quantizer.traits import ENABLED, QuantizerTrial
from audioref_conformance.kinds.codes.requirements import add_history_requirements, expect_resumption
from audioref_conformance.kinds.toolkit import expect, expect_close


@KIND.must(**TRAINING_RUN)
def eval_is_pure(trial: QuantizerTrial, seed: int) -> None:
    """Once training has begun, calls in evaluation mode change no state.

    Validation data would train the codebook, and results would depend on how often it ran.
    """
    clouds = with_all_features(trial, seed)
    clouds.settle()
    batch = clouds.batch(SECOND)
    laws.eval_is_pure(clouds.quantizer.module, lambda: clouds.quantizer.call(batch))


@KIND.should(applies={"data_init": ENABLED})
def eval_does_not_start(trial: QuantizerTrial) -> None:
    """Evaluation before the first training batch doesn't start the codebook.

    A sanity check before training would take the codes from validation data, and hang if only one rank ran it.
    """
    clouds = with_all_features(trial, 0)
    batch = clouds.batch(FIRST)
    laws.eval_is_pure(clouds.quantizer.module, lambda: clouds.quantizer.call(batch))


@KIND.must(**TRAINING_RUN)
def resumes(trial: QuantizerTrial, seed: int) -> None:
    """A new quantiser that loads a ``state_dict`` trains on as the old one does, but for which vectors it draws.

    An ``after_load`` hook may rebuild the moving averages from the codes, so then only the first step's choices and
    directions count.

    A flag or moving average left out of the checkpoint restarts the codebook at every resume.
    """
    clouds = with_all_features(trial, seed)
    batches = [clouds.batch(FIRST) for _ in range(3)] + [clouds.batch(SECOND) for _ in range(8)]

    def new() -> Driver:
        trial.seed_global_rngs(seed + 1)
        return Driver(trial, data_init=True, revival=True)

    def compare(got: list[Call], expected: list[Call], resumed: str) -> None:
        expect_close(got[0].before, expected[0].before, "after loading, the codebook", rounding(expected[0].before))
        if "after_load" in clouds.quantizer.hooks:
            _expect_rebuilt_statistics(got[0], expected[0])
            return
        for step, (call, wanted) in enumerate(zip(got, expected, strict=True), 1):
            differs = ~((call.after - wanted.after).abs() <= rounding(wanted.after)).all(1)
            if differs.any() and trial.traits.revival != "never":
                arrived = clouds.near(wanted.after, SECOND)
                revived = arrived & ~clouds.near(wanted.before, SECOND)
                if (revived & differs).any() and torch.equal(arrived, clouds.near(call.after, SECOND)):
                    return  # Both replaced the same codes, with other vectors; from here on they may differ.
            expect_close(call.after, wanted.after, f"{resumed}, {step} later the codebook", rounding(wanted.after))

    expect_resumption(clouds.quantizer, new, batches, 3, compare)


def _expect_rebuilt_statistics(call: Call, wanted: Call) -> None:
    """The first step chooses the same codes, and moves them the same way, at any rate."""
    expect(torch.equal(call.indices, wanted.indices), "the first step after loading chooses other codes")
    for code in call.indices.unique().tolist():
        move, way = call.after[code] - call.before[code], wanted.after[code] - wanted.before[code]
        what = f"in the first step after loading, the move of code {code}"
        expect_close(move, rescaled(way, move), what, 0.02 * move.norm() + rounding(wanted.after[code]))


add_history_requirements(KIND, lambda trial: Driver(trial, data_init=True), {})

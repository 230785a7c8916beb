"""What must leave no mark on the state, and what a checkpoint must hold."""

import copy
from typing import Any

import torch
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.quantizer.contract import KIND
from audioref_conformance.kinds.quantizer.driver import Call, Driver, noise
from audioref_conformance.kinds.quantizer.oracle import expect_gradient, gradients, multiple, rounding
from audioref_conformance.kinds.quantizer.requirements.inputs import ENABLED, TRAINING_RUN
from audioref_conformance.kinds.quantizer.requirements.revival import full_scene
from audioref_conformance.kinds.quantizer.scene import FIRST, SECOND, Scene
from audioref_conformance.kinds.quantizer.traits import QuantizerTrial
from audioref_conformance.kinds.toolkit import expect, expect_close


def _twins(trial: QuantizerTrial, seed: int) -> tuple[Scene, Driver]:
    """Two quantisers in the same state."""
    trial.seed_global_rngs(seed)
    scene = full_scene(trial, seed)
    trial.seed_global_rngs(seed)
    return scene, full_scene(trial, seed).quantizer


def _train_alike(
    trial: QuantizerTrial, step: int, *runs: tuple[Driver, Tensor] | tuple[Driver, Tensor, Tensor]
) -> list[Tensor]:
    """One step of each run from the same global random state, which checkpoints commonly hold; their codebooks."""
    codebooks = []
    for quantizer, *batch in runs:
        trial.seed_global_rngs(step)
        codebooks.append(quantizer.train(*batch).after)
    return codebooks


def _expect_evaluation_changes_nothing(quantizer: Driver, batch: Tensor) -> None:
    laws.eval_is_pure(quantizer.module, lambda: quantizer.call(batch))


@KIND.must(**TRAINING_RUN)
def eval_is_pure(trial: QuantizerTrial, seed: int) -> None:
    """Once training has begun, calls in evaluation mode change no state.

    Validation data would train the codebook, and results would depend on how often it ran.
    """
    scene = full_scene(trial, seed)
    scene.settle()
    _expect_evaluation_changes_nothing(scene.quantizer, scene.batch(SECOND))


@KIND.should(applies={"data_init": ENABLED})
def eval_does_not_start(trial: QuantizerTrial) -> None:
    """Evaluation before the first training batch doesn't start the codebook.

    A sanity check before training would take the codes from validation data, and hang if only one rank ran it.
    """
    scene = full_scene(trial, 0)
    _expect_evaluation_changes_nothing(scene.quantizer, scene.batch(FIRST))


@KIND.must(**TRAINING_RUN)
def resumes(trial: QuantizerTrial, seed: int) -> None:
    """A new quantiser that loads a ``state_dict`` trains on as the old one does, but for which vectors it draws.

    A flag or moving average left out of the checkpoint restarts the codebook at every resume.
    """
    scene = full_scene(trial, seed)
    batches = [scene.batch(FIRST) for _ in range(3)] + [scene.batch(SECOND) for _ in range(8)]

    def run(state: Any, start: int, stop: int | None) -> tuple[list[Call], Any]:
        quantizer, calls = scene.quantizer, []
        if start:
            trial.seed_global_rngs(seed + 1)
            quantizer = Driver(trial, data_init=True, revival=True)
            quantizer.module.load_state_dict(state)
        for step, batch in enumerate(batches[start:], start + 1):
            trial.seed_global_rngs(step)  # Checkpoints commonly hold the global random state.
            calls.append(quantizer.train(batch))
            if step == stop:
                state = copy.deepcopy(quantizer.module.state_dict())
        return calls, state

    def compare(got: list[Call], expected: list[Call], resumed: str) -> None:
        expect_close(got[0].before, expected[0].before, "after loading, the codebook", rounding(expected[0].before))
        for step, (call, wanted) in enumerate(zip(got, expected, strict=True), 1):
            differs = ~((call.after - wanted.after).abs() <= rounding(wanted.after)).all(1)
            if differs.any() and trial.traits.revival != "never":
                arrived = scene.near(wanted.after, SECOND)
                revived = arrived & ~scene.near(wanted.before, SECOND)
                if (revived & differs).any() and torch.equal(arrived, scene.near(call.after, SECOND)):
                    return  # Both replaced the same codes, with other vectors; from here on they may differ.
            expect_close(call.after, wanted.after, f"{resumed}, {step} later the codebook", rounding(wanted.after))

    laws.resumes(run, [3], compare)


@KIND.must(**TRAINING_RUN, applies={"mask": [True]})
def mask(trial: QuantizerTrial, seed: int) -> None:
    """Padding has no effect on the codebook's start, updates or revival, or on gradients beyond their scale.

    Codes are otherwise spent on padding, and the model changes with how batches are put together.
    """
    scene, twin = _twins(trial, seed)
    # Mostly padding, so that seven blind draws miss it with probability 5e-7.
    real = (torch.arange(512) < torch.tensor([[80], [48]])).flatten()
    for step in twin.steps(None if trial.traits.revival != "never" else 6):
        batch = scene.batch(FIRST if step <= 3 else SECOND, 1024)
        zeros, junk = (torch.where(real[:, None], batch, padding) for padding in (0, 5 * noise(step, 1024, 8)))
        expected, actual = _train_alike(trial, step, (scene.quantizer, zeros, real), (twin, junk, real))
        expect_close(actual, expected, f"with noise for padding, step {step}'s codebook", rounding(expected))
        if step > 3 and scene.near(expected, SECOND).all():
            return


@mask.also(**TRAINING_RUN)
def _padded_equals_unpadded(trial: QuantizerTrial, seed: int) -> None:
    """Zeroed padding that still counts, or a loss that takes another path under a mask, passes the test above."""
    real = torch.arange(97) < 63  # An odd count makes one item, so the padding is at its end.
    x = noise(seed, 97, 8)
    outcomes = []
    for batch, given in ((x[real], None), (x, real)):
        trial.seed_global_rngs(seed)
        quantizer = Driver(trial)
        quantizer.warm_up(seed)
        call = quantizer.call(batch, given)
        at_input = gradients(call.objective(), [call.x]).view_as(batch)
        outcomes.append((call, torch.cat([at_input, torch.zeros(97 - len(batch), 8)])))
    (plain, expected), (padded, actual) = outcomes
    if trial.traits.revival != "always":  # Which vectors are drawn may depend on the padding's length.
        expect_close(padded.after, plain.after, "with padding, the codebook", rounding(plain.after))
        # Averaging over the padded length only rescales the loss.
        scale = multiple(actual, expected)
        expected = expected * (scale if scale > 0 else 1)
        expect_gradient(actual, expected, "with padding, the loss's gradient at the input", "that without")
    expect(not actual[~real].any(), "the loss has a gradient on padding")

"""What must leave no mark on the state, and what a checkpoint must hold."""

import copy

import torch
from torch import Tensor

from audioref_conformance.kinds.quantizer.contract import KIND
from audioref_conformance.kinds.quantizer.driver import Driver, noise
from audioref_conformance.kinds.quantizer.oracle import RELATIVE, expect_gradient, gradients, multiple
from audioref_conformance.kinds.quantizer.requirements.inputs import ENABLED, TRAINING_RUN
from audioref_conformance.kinds.quantizer.requirements.revival import full_scene
from audioref_conformance.kinds.quantizer.scene import FIRST, SECOND, Scene
from audioref_conformance.kinds.toolkit import Trial, expect, expect_close


def rounding(codebook: Tensor) -> Tensor:
    """How far two runs' codes may differ: sums may be taken in another order, on a GPU even from run to run."""
    return RELATIVE * codebook.abs().amax(-1, keepdim=True)


def _twins(trial: Trial, seed: int) -> tuple[Scene, Driver]:
    """Two quantisers in the same state."""
    trial.seed_global_rngs(seed)
    scene = full_scene(trial, seed)
    trial.seed_global_rngs(seed)
    return scene, full_scene(trial, seed).quantizer


def _train_alike(trial: Trial, step: int, *runs: tuple[Driver, Tensor] | tuple[Driver, Tensor, Tensor]) -> list[Tensor]:
    """One step of each run from the same global random state, which checkpoints commonly hold; their codebooks."""
    codebooks = []
    for quantizer, *batch in runs:
        trial.seed_global_rngs(step)
        codebooks.append(quantizer.train(*batch).after)
    return codebooks


def _expect_evaluation_changes_nothing(quantizer: Driver, batch: Tensor) -> None:
    saved = copy.deepcopy(quantizer.module.state_dict())
    quantizer.module.eval()
    for _ in range(3):
        quantizer.call(batch)
    for name, value in quantizer.module.state_dict().items():
        if isinstance(value, Tensor) and name in saved:
            expect_close(value, saved[name], f"after calls in evaluation mode, {name}")
    quantizer.module.train()


@KIND.must(**TRAINING_RUN)
def eval_is_pure(trial: Trial, seed: int) -> None:
    """Once training has begun, calls in evaluation mode change no state.

    Validation data would train the codebook, and results would depend on how often it ran.
    """
    scene = full_scene(trial, seed)
    scene.settle()
    _expect_evaluation_changes_nothing(scene.quantizer, scene.batch(SECOND))


@KIND.should(applies={"data_init": ENABLED})
def eval_does_not_start(trial: Trial) -> None:
    """Evaluation before the first training batch doesn't start the codebook.

    A sanity check before training would take the codes from validation data, and hang if only one rank ran it.
    """
    scene = full_scene(trial, 0)
    _expect_evaluation_changes_nothing(scene.quantizer, scene.batch(FIRST))


@KIND.must(**TRAINING_RUN)
def resumes(trial: Trial, seed: int) -> None:
    """A new quantiser that loads a ``state_dict`` trains on as the old one does, but for which vectors it draws.

    A flag or moving average left out of the checkpoint restarts the codebook at every resume.
    """
    scene = full_scene(trial, seed)
    scene.settle()
    trial.seed_global_rngs(seed + 1)
    resumed = Driver(trial, data_init=True, revival=True)
    resumed.module.load_state_dict(copy.deepcopy(scene.quantizer.module.state_dict()))
    previous = scene.quantizer.codebook()
    expect_close(resumed.codebook(), previous, "after loading, the codebook", rounding(previous))
    for step in range(1, 9):
        batch = scene.batch(SECOND)
        expected, actual = _train_alike(trial, step, (scene.quantizer, batch), (resumed, batch))
        differs = ~((actual - expected).abs() <= rounding(expected)).all(1)
        if differs.any() and trial.traits.revival != "never":
            revived = ~scene.near(previous, SECOND) & scene.near(expected, SECOND)
            if (revived & differs).any() and torch.equal(scene.near(expected, SECOND), scene.near(actual, SECOND)):
                return  # Both replaced the same codes, with other vectors; from here on they may differ.
        expect_close(actual, expected, f"at step {step} after resuming, the codebook", rounding(expected))
        previous = expected


@KIND.must(**TRAINING_RUN, applies={"mask": [True]})
def mask(trial: Trial, seed: int) -> None:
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
def _padded_equals_unpadded(trial: Trial, seed: int) -> None:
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

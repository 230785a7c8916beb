"""Gradients, against autograd on the written-out loss in float64."""

from torch import Tensor

from audioref_conformance.kinds.codes.driver import noise
from audioref_conformance.kinds.codes.oracle import (
    RELATIVE,
    conditioning,
    expect_gradient,
    gradients,
    passed_through,
    reduced,
)
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import warmed
from audioref_conformance.kinds.codes.quantizer.inputs import ONE_CALL
from audioref_conformance.kinds.codes.quantizer.requirements.values import chosen_codes
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTrial


class _Step:
    """One training call on noise, with what the oracle needs to repeat it."""

    def __init__(self, trial: QuantizerTrial, dim: int, size: int, count: int, seed: int) -> None:
        self.quantizer = warmed(trial, dim, size, seed)
        self.call = self.quantizer.call(noise(seed, count, dim))
        self.task = noise(seed + 1000, count, dim)
        self.latents = self.quantizer.through("project_in", self.call.x)
        self.codes, decoded, tolerance = chosen_codes(self.quantizer, self.call)
        # A code that was replaced, used and averaged within the call can't be seen from outside.
        self._known = ((self.call.values - decoded).abs() <= tolerance).all(1) | (trial.traits.revival != "always")

    def at_input(self, objective: Tensor) -> Tensor:
        return gradients(objective, [self.call.x]).view_as(self.call.x) * self._known[:, None]


@KIND.must(**ONE_CALL)
def straight_through(trial: QuantizerTrial, dim: int, size: int, count: int, seed: int) -> None:
    """The task gradient reaches the input unchanged, or rotated and rescaled if the subject declares that.

    The encoder never learns what the decoder needs, though the loss still falls.
    """
    step, rule = _Step(trial, dim, size, count, seed), trial.traits.gradient
    output = step.quantizer.through("project_out", passed_through(step.latents, step.codes, rule))
    expected = step.at_input((output * step.task).sum())
    # An implicit loss can only be subtracted, which leaves its rounding behind.
    own = step.at_input(step.call.objective())
    scale = max(1, float(own.abs().max() / expected.abs().max().clamp(min=1e-30)))
    actual = step.at_input(step.call.objective(step.task)) - own
    tolerance = RELATIVE * scale * conditioning(step.latents, step.codes, rule)
    expect_gradient(actual, expected, "the task gradient at the input", f"that of gradient={rule!r}", tolerance)


@KIND.must(**ONE_CALL)
def commitment_gradient(trial: QuantizerTrial, dim: int, size: int, count: int, seed: int) -> None:
    """The loss's gradient at the input is that of commitment · (x − sg(e))², under the declared reduction.

    With the weight on the wrong term the loss has the same value, while the encoder is held too hard or not at all.
    """
    step, traits = _Step(trial, dim, size, count, seed), trial.traits
    expect_gradient(
        step.at_input(step.call.objective()),
        step.at_input(traits.commitment * reduced((step.latents - step.codes).square(), traits.reduction)),
        "the loss's gradient at the input",
        f"that of commitment={traits.commitment}, reduction={traits.reduction!r}",
    )


@KIND.must(**ONE_CALL, applies={"update": ["gradient"]})
def codebook_gradient(trial: QuantizerTrial, dim: int, size: int, count: int, seed: int) -> None:
    """The codebook's gradient is that of codebook_weight · (sg(x) − e)², with nothing from the task loss.

    Codes lag behind the encoder, or are dragged away from the vectors that they stand for.
    """
    step, traits = _Step(trial, dim, size, count, seed), trial.traits
    parameters = step.quantizer.codebook_parameters()
    errors = step.latents.detach() - step.quantizer.live_codebook()[step.call.indices]
    expected = gradients(traits.codebook_weight * reduced(errors.square(), traits.reduction), parameters)
    wanted = f"that of codebook_weight={traits.codebook_weight}, reduction={traits.reduction!r}"
    expect_gradient(gradients(step.call.objective(), parameters), expected, "the codebook's gradient", wanted)
    with_task = gradients(step.call.objective(step.task), parameters)
    expect_gradient(with_task, expected, "with a task loss, the codebook's gradient", wanted)


@KIND.should(pinned=[{"scale": 65536.0}, {"scale": 0.25}])
def loss_scaling(trial: QuantizerTrial, scale: float) -> None:
    """Scaling the training loss scales every gradient by the same factor.

    A loss added in the backward pass misses the factor: under a GradScaler the codebook and commitment gradients
    vanish, and with gradient accumulation they grow.
    """
    step = _Step(trial, dim=8, size=8, count=32, seed=0)
    objective = step.call.objective()
    for owner, inputs in (("codebook", step.quantizer.codebook_parameters()), ("input", [step.call.x])):
        if inputs:
            scaled, plain = gradients(scale * objective, inputs), gradients(objective, inputs)
            what = f"with the loss scaled by {scale:g}, the {owner}'s gradient"
            expect_gradient(scaled, scale * plain, what, "what it should be")

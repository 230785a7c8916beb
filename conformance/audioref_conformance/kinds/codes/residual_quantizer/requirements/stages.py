"""How the stages combine: in values, in gradients and under dropout."""

from typing import Any

import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance.kinds.codes.driver import noise
from audioref_conformance.kinds.codes.oracle import (
    EPS,
    RELATIVE,
    agree,
    expect_gradient,
    expect_nearest,
    gradients,
    passed_through,
)
from audioref_conformance.kinds.codes.requirements import expect_few_waits_in_a_step
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND
from audioref_conformance.kinds.codes.residual_quantizer.driver import (
    ITEMS,
    MOST_DRAWS,
    MOST_STAGES,
    Call,
    Trace,
    warmed,
)
from audioref_conformance.kinds.codes.residual_quantizer.traits import TRAINS, ResidualQuantizerTrial
from audioref_conformance.kinds.host_waits import on_a_gpu
from audioref_conformance.kinds.toolkit import NotApplicable, expect, expect_close

_STACKS: dict[str, Any] = {
    "given": {"stages": st.integers(2, MOST_STAGES), "size": st.integers(4, 32), "seed": st.integers(0, 999)},
    "pinned": [{"stages": 3, "size": 8, "seed": 0}],
    "cost": 6,
}
_HIDDEN = "its shared codebook moves between the stages of a training call, unseen"


def _magnitude(call: Call, trace: Trace) -> Tensor:
    """(N, 1): the size at which each vector's sums and differences round."""
    return torch.cat([call.x, trace.start, *trace.parts], 1).detach().abs().amax(1, keepdim=True)


@KIND.must(**_STACKS)
def sums_stages(trial: ResidualQuantizerTrial, stages: int, size: int, seed: int) -> None:
    """Each stage picks the code nearest to what the earlier ones left, and the output is the sum of those codes.

    Later stages add bits and no precision.
    """
    stack = warmed(trial, stages, size, seed)
    for training in (False,) if trial.traits.inference_only else (False, True):
        context = "in training" if training else "in evaluation"
        stack.module.train(training)
        if (call := stack.traceable_call(seed)) is None:
            trial.remark(f"checked in evaluation only: {_HIDDEN}")
            return
        expect(stack.dropout or (call.indices >= 0).all(), f"{context} without dropout, a stage is left out")
        with torch.no_grad():
            trace = stack.trace(call)
        magnitude = _magnitude(call, trace)
        expect_close(call.values, trace.total(), f"{context}, the output", trace.tolerance * magnitude)
        for stage, (latents, codebook) in enumerate(zip(trace.latents, trace.codebooks, strict=True)):
            used, rows = trace.used(stage)[:, 0], stack.geometry(latents)
            # The subject's float32 residual has drifted by a few roundings a stage, which normalising magnifies.
            drift = 16 * stage * EPS * trace.tolerance / RELATIVE * magnitude[:, 0]
            slack = drift * rows.norm(dim=1) / latents.norm(dim=1).clamp(min=EPS)
            where = f"{context}, at stage {stage}"
            expect_nearest(rows[used], stack.geometry(codebook), call.indices[stage, used], where, slack[used])


@KIND.must(**_STACKS)
def decodes(trial: ResidualQuantizerTrial, stages: int, size: int, seed: int) -> None:
    """Decoding gives the sum of the codes that the indices name; a stage left out adds nothing, or is refused.

    Audio made from stored or predicted tokens would differ from what the decoder was trained on.
    """
    stack = warmed(trial, stages, size, seed, dropout=True)
    if "decode" not in stack.hooks:
        raise NotApplicable("the adapter supplies no decode")
    for number in range(5 if stack.dropout else 1):
        stack.module.train(number > 0)
        call = stack.call_on_noise(seed + number)
        stack.module.eval()
        with torch.no_grad():
            call.before = call.after
            trace = stack.trace(call)
            try:
                decoded = trial.enter(stack.hooks["decode"], call.returned.to(trial.device))
            except Exception:
                # Only training gives a −1, and nothing need decode its indices.
                if (call.returned >= 0).all():
                    raise
                trial.remark("decode refuses the −1 of a stage left out")
                continue
        what = f"the decoding of {int(trace.depths.max())} of {stages} stages"
        rows = stack.checked_rows(decoded, len(call.x), "decode")
        expect_close(rows, trace.total(), what, RELATIVE * _magnitude(call, trace))


@KIND.must(**_STACKS, applies=TRAINS)
def straight_through(trial: ResidualQuantizerTrial, stages: int, size: int, seed: int) -> None:
    """The task gradient crosses the stack as it would one quantiser, or once per stage if the subject declares that.

    With no gradient the encoder doesn't learn. One that counts per stage varies with the depth and dropout.
    """
    stack = warmed(trial, stages, size, seed)
    traceable = stack.traceable_call(seed)
    call = traceable or stack.call_on_noise(seed)
    if not traceable and trial.traits.gradient == "rotation":  # Only a rotation depends on the codes.
        raise NotApplicable(_HIDDEN)
    task = call.x.detach().flip(0)
    actual = gradients(call.objective(task), [call.x]) - gradients(call.objective(), [call.x])
    per_stage = trial.traits.per_stage_gradient
    trace = stack.trace(call, chained=not per_stage)
    whole = trace.finish(passed_through(trace.start, trace.sum(), trial.traits.gradient))
    if not per_stage and agree(actual, gradients((whole * task).sum(), [call.x]), trace.tolerance):
        return
    expect_gradient(
        actual,
        gradients((trace.total() * task).sum(), [call.x]),
        "the task gradient at the input",
        f"that of gradient={trial.traits.gradient!r}, per_stage_gradient={per_stage}",
        trace.tolerance,
    )


def _commitment_weights(call: Call, trace: Trace, actual: Tensor) -> tuple[Tensor, bool]:
    """The weight on each stage's mean squared error that best explains ``actual``, and whether together they do."""
    errors = [(trace.latents[stage] - codes) * trace.used(stage) for stage, codes in enumerate(trace.codes)]
    terms = torch.stack([gradients(error.square().mean(), [call.x]) for error in errors], 1)
    weights = torch.linalg.pinv(terms, rtol=RELATIVE) @ actual
    return weights[: int(trace.depths.max())], agree(terms @ weights, actual, trace.tolerance)


@KIND.must(**_STACKS, applies={**TRAINS, "loss_free": [False]})
def every_stage_commits(trial: ResidualQuantizerTrial, stages: int, size: int, seed: int) -> None:
    """Each stage's commitment loss reaches the input, with any positive weight. One loss on the whole sum also does.

    Subtracting a straight-through output from the residual cancels the later stages' gradients: their losses are
    logged, and train nothing.
    """
    stack = warmed(trial, stages, size, seed)
    if (call := stack.traceable_call(seed)) is None:
        raise NotApplicable(_HIDDEN)
    actual = gradients(call.objective(), [call.x])
    expect(actual.any(), "the loss has no gradient at the input")
    weights, fits = _commitment_weights(call, stack.trace(call), actual)
    if not fits:  # Through projections or rotations, a subtracted output doesn't cancel all of the gradient.
        weights, fits = _commitment_weights(call, stack.trace(call, chained=True), actual)
    expect(fits, "the loss's gradient at the input is no weighted sum of the stages' commitment gradients")
    # Fitting magnifies rounding where stages' errors are alike, so a hundredth of the largest counts as nothing.
    felt = weights.abs() > 0.01 * weights.abs().max()
    shown = ", ".join(f"{weight:.3g}" for weight in torch.where(felt, weights, 0).tolist())
    expect(
        (weights[felt] > 0).all() and (felt.all() or not felt[:-1].any()),
        f"the stages' commitment losses reach the input with weights {shown}",
    )


@KIND.must(pinned=[{"stages": 2}, {"stages": 4}], applies={**TRAINS, "dropout": ["optional", "always"]})
def dropout_depths(trial: ResidualQuantizerTrial, stages: int) -> None:
    """Training uses the first few stages, sometimes all and sometimes fewer. Evaluation uses all.

    A last stage that is never drawn is never trained, and the full bitrate sounds worse than a lower one.
    """
    stack, seen = warmed(trial, stages, 8, 0, dropout=True), set()
    for number in range(MOST_DRAWS):
        call = stack.call_on_noise(number)
        present = call.indices >= 0
        expect(present[0].all() and (present[:-1] >= present[1:]).all(), "a stage is left out before one that is used")
        with torch.no_grad():
            seen |= set(stack.trace(call).depths.tolist())
        if number >= 10 and stages in seen and len(seen) > 1:
            break
    expect(stages in seen and len(seen) > 1, f"{MOST_DRAWS} training calls used only the depths {sorted(seen)}")
    stack.module.eval()
    for number in range(20):
        call = stack.call_on_noise(number)
        expect((call.indices >= 0).all(), "evaluation leaves a stage out")
        with torch.no_grad():
            trace = stack.trace(call)
        expect_close(call.values, trace.total(), "in evaluation, the output", trace.tolerance * _magnitude(call, trace))


@KIND.should(applies=TRAINS)
def host_waits(trial: ResidualQuantizerTrial) -> None:
    """On a GPU, a steady training step makes the CPU wait at most twice for each stage, and twice more in all.

    At each `.item()`, boolean index or blocking copy, the GPU's queue runs empty. A stack pays that at every stage.
    """
    with on_a_gpu(trial):
        stack, most = warmed(trial, MOST_STAGES), 2 * (MOST_STAGES + 1)
        expect_few_waits_in_a_step(stack, noise(0, ITEMS * 50, 8), most, f"a training step of {MOST_STAGES} stages")

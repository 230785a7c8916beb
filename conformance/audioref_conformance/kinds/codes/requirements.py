"""What quantisers and their stacks must both do.

``new`` gives a subject that has not been called. Caches show only in outputs, so outputs are compared.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.engine.kind import Applies
from audioref_conformance.kinds.codes.driver import BaseCall, BaseDriver, batch
from audioref_conformance.kinds.codes.oracle import RELATIVE, expect_gradient, gradients, rescaled
from audioref_conformance.kinds.host_waits import expect_few_waits
from audioref_conformance.kinds.toolkit import Kind, NotApplicable, Trial, Violation, expect

Subject = TypeVar("Subject", bound=BaseDriver[Any])
# Enough for a stack that starts one stage in each step.
_STEPS = 3


def add_history_requirements(kind: Kind[..., Any], new: Callable[[Trial], BaseDriver[Any]], trains: Applies) -> None:
    """``trains`` holds the traits under which a subject of the kind is trained."""

    @kind.must()
    def reloads(trial: Trial) -> None:
        """After loading a ``state_dict``, it gives the saved module's outputs, even if it has been used before.

        A cache that outlives the load keeps the old codes. Swapping in averaged weights or the best checkpoint then
        gives tokens that no saved model decodes.
        """
        saved, used, x = new(trial), new(trial), batch(0)
        for step in range(_STEPS if saved.module.training else 0):
            saved.train(batch(1 + step))
            used.train(batch(11 + step))
        state, expected = saved.save(), saved.evaluate(x)
        if not differing(used.evaluate(x), expected):
            raise NotApplicable("the adapter builds the same codes each time, so a load would change nothing")
        for subject, past in ((new(trial), "is new"), (used, "has been called")):
            subject.load(state)
            trial.seed_global_rngs(0)
            context = f"after a load into a module that {past}"
            expect_same_values(subject.evaluate(x), expected, context, "from the module that was saved")

    @kind.must(applies=trains)
    def trains_after_eval(trial: Trial) -> None:
        """Evaluation before the first training step, or between steps, changes no later output.

        A cache that a sanity check or a validation run fills goes stale, and later calls search codes that are gone.
        """
        early = _evaluates_purely(new(trial))
        if not early:
            trial.remark("evaluation before the first step is left to eval_does_not_start")
        try:
            _train_twins(trial, new, range(0 if early else 1, _STEPS))
        except Violation as violation:
            try:
                _train_twins(trial, new, range(0))
            except Violation:
                raise NotApplicable("two runs from the same seed differ even without evaluation") from None
            raise violation from None


def expect_resumption(
    unbroken: Subject,
    new: Callable[[], Subject],
    batches: Sequence[Tensor],
    saved_after: int,
    compare: Callable[..., None],
) -> None:
    """``unbroken`` trains on all ``batches``. A ``new()`` one loads its checkpoint, and trains on the rest."""

    def run(state: Any, start: int, stop: int | None) -> tuple[list[BaseCall], Any]:
        subject, calls = unbroken, []
        if start:
            subject = new()
            subject.load(state)
        for step, x in enumerate(batches[start:], start + 1):
            subject.trial.seed_global_rngs(step)  # Checkpoints commonly hold the global random state.
            calls.append(subject.train(x))
            if step == stop:
                state = subject.save()
        return calls, state

    laws.resumes(run, [saved_after], compare)


def expect_masked_gradient(plain: BaseCall, padded: BaseCall, real: Tensor) -> None:
    """Twins have been called: one on the ``real`` vectors alone, and the other on those and padding."""
    expected, actual = (gradients(call.objective(), [call.x]).view_as(call.x) for call in (plain, padded))
    expect(not actual[~real].any(), "the loss has a gradient on padding")
    # The codes may differ if they are replaced or averaged within the call, which other requirements judge.
    if not differing(padded.values[real].detach(), plain.values.detach()):
        what = "with padding, the loss's gradient at the input"
        expect_gradient(actual[real], rescaled(expected, actual[real]), what, "that without")


def expect_few_waits_in_a_step(subject: BaseDriver[Any], rows: Tensor, most: int, what: str) -> None:
    """The step stays on the device, whereas the driver's own calls copy every result to the CPU."""
    x = subject.laid_out(rows).requires_grad_()

    def step() -> Tensor:
        values, _, *losses = subject.forward(x)
        objective = values.sum() + sum(loss.sum() for loss in losses if isinstance(loss, Tensor))
        if objective.requires_grad:
            objective.backward()
        return values

    expect_few_waits(step, most, what)


def twins(trial: Trial, build: Callable[[], Subject], seed: int = 0) -> list[Subject]:
    """Two subjects in the same state."""
    subjects = []
    for _ in range(2):
        trial.seed_global_rngs(seed)
        subjects.append(build())
    return subjects


def differing(values: Tensor, expected: Tensor) -> int:
    """How many rows differ. One alone doesn't count: rounding may tip a near tie either way."""
    # x + (e − x) rounds at the size of the input, which is about 1, however small the codes are.
    tolerance = RELATIVE * float(expected.nan_to_num(0, 0, 0).abs().amax(1).median().clamp(min=1))
    count = int((~torch.isclose(values, expected, RELATIVE, tolerance, equal_nan=True)).any(1).sum())
    return count if count > 1 else 0


def expect_same_values(values: Tensor, expected: Tensor, context: str, other: str) -> None:
    count = differing(values.detach(), expected.detach())
    expect(not count, f"{context}, {count} of {len(values)} vectors get other values than {other}")


def _train_twins(trial: Trial, new: Callable[[Trial], BaseDriver[Any]], evaluated_before: range) -> None:
    """Twins train and evaluate alike, though one of them was evaluated before some steps."""
    plain, evaluated = twins(trial, lambda: new(trial))
    for step in range(_STEPS):
        if step in evaluated_before and not _evaluates_purely(evaluated):
            raise NotApplicable("evaluation changes the state_dict: see eval_is_pure")
        outputs = []
        for subject in (evaluated, plain):
            trial.seed_global_rngs(step)
            outputs.append(subject.train(batch(step)).values)
        context = f"with evaluation before it, in training step {step + 1}"
        expect_same_values(outputs[0], outputs[1], context, "without")
    context = "with evaluation between the training steps, in the evaluation after them"
    expect_same_values(evaluated.evaluate(batch(9)), plain.evaluate(batch(9)), context, "without")


def _evaluates_purely(subject: BaseDriver[Any]) -> bool:
    """Evaluate; say whether that left the ``state_dict`` as it was, and wasn't refused."""
    try:
        laws.eval_is_pure(subject.module, lambda: subject.evaluate(batch(8)))
    except Exception:
        return False
    return True

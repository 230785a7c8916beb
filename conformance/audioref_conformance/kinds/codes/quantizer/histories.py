"""Relations between runs with different pasts, which quantisers and their stacks must both keep.

``build()`` gives a new subject that has not been called. Caches show only in outputs, so outputs are compared.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.codes.quantizer.adapter import Adapted
from audioref_conformance.kinds.codes.quantizer.driver import noise
from audioref_conformance.kinds.codes.quantizer.oracle import RELATIVE
from audioref_conformance.kinds.toolkit import NotApplicable, Trial, Violation, expect

Subject = TypeVar("Subject", bound=Adapted[Any])
# Enough for a stack that starts one stage in each step.
_STEPS = 3


def batch(seed: int) -> Tensor:
    """(180, 8): a number of vectors that both kinds can lay out."""
    return noise(seed, 180, 8)


def twins(trial: Trial, build: Callable[[], Subject], seed: int = 0) -> list[Subject]:
    """Two subjects in the same state."""
    subjects = []
    for _ in range(2):
        trial.seed_global_rngs(seed)
        subjects.append(build())
    return subjects


def evaluate(subject: Adapted[Any], x: Tensor) -> Tensor:
    """The values (N, D) of one call in evaluation mode."""
    with subject.evaluating():
        return subject.run(subject.laid_out(x))[0]


def differing(values: Tensor, expected: Tensor) -> int:
    """How many rows differ. One alone doesn't count: rounding may tip a near tie either way."""
    # x + (e − x) rounds at the size of the input, which is about 1, however small the codes are.
    tolerance = RELATIVE * float(expected.nan_to_num(0, 0, 0).abs().amax(1).median().clamp(min=1))
    count = int((~torch.isclose(values, expected, RELATIVE, tolerance, equal_nan=True)).any(1).sum())
    return count if count > 1 else 0


def expect_same_values(values: Tensor, expected: Tensor, context: str, other: str) -> None:
    count = differing(values.detach(), expected.detach())
    expect(not count, f"{context}, {count} of {len(values)} vectors get other values than {other}")


def expect_reload(trial: Trial, build: Callable[[], Adapted[Any]], trains: bool = True) -> None:
    """A new subject and a used one both give a checkpoint's outputs once they have loaded it."""
    saved, used, x = build(), build(), batch(0)
    for step in range(_STEPS if trains else 0):
        saved.train(batch(1 + step))
        used.train(batch(11 + step))
    state, expected = saved.save(), evaluate(saved, x)
    if not differing(evaluate(used, x), expected):
        raise NotApplicable("the adapter builds the same codes each time, so a load would change nothing")
    for subject, past in ((build(), "is new"), (used, "has been called")):
        subject.load(state)
        trial.seed_global_rngs(0)
        context = f"after a load into a module that {past}"
        expect_same_values(evaluate(subject, x), expected, context, "from the module that was saved")


def expect_training_ignores_evaluation(trial: Trial, build: Callable[[], Adapted[Any]]) -> None:
    """Twins train and evaluate alike, though one of them was evaluated before each step."""
    early = _evaluates_purely(build())
    if not early:
        trial.remark("evaluation before the first step is left to eval_does_not_start")
    try:
        _train_twins(trial, build, range(0 if early else 1, _STEPS))
    except Violation as violation:
        try:
            _train_twins(trial, build, range(0))
        except Violation:
            raise NotApplicable("two runs from the same seed differ even without evaluation") from None
        raise violation from None


def _train_twins(trial: Trial, build: Callable[[], Adapted[Any]], evaluated_before: range) -> None:
    plain, evaluated = twins(trial, build)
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
    expect_same_values(evaluate(evaluated, batch(9)), evaluate(plain, batch(9)), context, "without")


def _evaluates_purely(subject: Adapted[Any]) -> bool:
    """Evaluate; say whether that left the ``state_dict`` as it was, and wasn't refused."""
    try:
        laws.eval_is_pure(subject.module, lambda: evaluate(subject, batch(8)))
    except Exception:
        return False
    return True

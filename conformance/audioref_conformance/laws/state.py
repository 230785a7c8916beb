"""Laws on tensors, and on the state that a module keeps."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from audioref_conformance.engine.errors import Violation
from audioref_conformance.expectations import expect_close


def eval_is_pure(module: nn.Module, evaluate: Callable[[], object]) -> None:
    """In evaluation mode, calling ``evaluate`` changes nothing in ``module``'s ``state_dict``."""
    saved, was_training = copy.deepcopy(module.state_dict()), module.training
    module.eval()
    for _ in range(3):
        evaluate()
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor) and name in saved:
            expect_close(value, saved[name], f"after calls in evaluation mode, {name}")
    module.train(was_training)


def finite(tensors: Mapping[str, Tensor]) -> None:
    """None of ``tensors`` holds NaN or an infinity. Their names begin the message."""
    for name, tensor in tensors.items():
        wrong = tensor.detach()[~tensor.isfinite()]
        if len(wrong):
            share = f" in {len(wrong)} of {tensor.numel()} values" if tensor.numel() > 1 else ""
            raise Violation(f"{name} is {wrong[0].item()}{share}")


def inputs_untouched(inputs: Mapping[str, Tensor], use: Callable[[], object]) -> None:
    """Calling ``use`` leaves each of the named ``inputs`` as it was."""
    saved = {name: tensor.clone() for name, tensor in inputs.items()}
    use()
    for name, tensor in inputs.items():
        if not tensor.equal(saved[name]):
            expect_close(tensor, saved[name], f"after the call, {name}")


def ranks_agree(histories: Sequence[Any], what: str, tolerance: Callable[[Tensor], float | Tensor]) -> None:
    """``histories`` holds each rank's ``what`` after each step. All lie within ``tolerance(rank 0's)`` of rank 0's."""
    for step, values in enumerate(zip(*histories, strict=True), 1):
        for rank, value in enumerate(values[1:], 1):
            which = f"after step {step}, beside rank 0's, rank {rank}'s {what}"
            expect_close(value, values[0], which, tolerance(values[0]))

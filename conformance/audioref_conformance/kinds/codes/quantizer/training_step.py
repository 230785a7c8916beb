"""A training step that stays on the device. The driver's own calls copy every result to the CPU."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from audioref_conformance.kinds.codes.quantizer.adapter import Adapted

WAITS_PER_CODEBOOK = 2


def training_step(subject: Adapted[Any], rows: Tensor) -> Callable[[], Tensor]:
    """A function that runs ``rows`` (N, D) forward and backward, and returns the values."""
    x = subject.laid_out(rows).requires_grad_()

    def step() -> Tensor:
        values, _, *losses = subject.forward(x)
        objective = values.sum() + sum(loss.sum() for loss in losses if isinstance(loss, Tensor))
        if objective.requires_grad:
            objective.backward()
        return values

    return step

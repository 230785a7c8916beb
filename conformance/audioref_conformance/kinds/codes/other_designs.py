"""Tells designs that these kinds can't describe from quantisers that are merely wrong, for the first call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.driver import USE_TOKENIZER, BaseDriver, batch, noise
from audioref_conformance.kinds.codes.requirements import differing, twins
from audioref_conformance.kinds.toolkit import AdapterError


def refuse_sampled_codes(
    subject: BaseDriver[Any], build: Callable[[], BaseDriver[Any]], choose: Callable[[Any, Tensor], Tensor]
) -> None:
    """Codes are sampled if equal vectors in one call get different ones, and the seed decides which.

    The first alone may be a mixed-up axis, and the second alone is what revival does.
    ``choose(subject, x)`` makes a training call, and gives (N, any) numbers that show each vector's code.
    """
    x = noise(0, 120, 8).repeat_interleave(2, 0)
    chosen = choose(subject, x)
    if not (count := differing(chosen[::2], chosen[1::2])):
        return
    runs = []
    for seed, twin in enumerate(twins(subject.trial, build)):
        subject.trial.seed_global_rngs(0)
        twin.run(twin.laid_out(batch(0)))
        subject.trial.seed_global_rngs(1 + seed)
        runs.append(choose(twin, x))
    if differing(*runs):
        raise AdapterError(
            f"in training, {count} of 120 pairs of equal vectors get different codes. If codes are sampled, as with "
            f"Gumbel noise, {USE_TOKENIZER}"
        )


def refuse_a_grid(codebook: Tensor) -> None:
    """The codes are a grid if they are every combination of evenly spaced levels."""
    gaps = [column.unique().diff() for column in codebook.T]
    combinations = torch.tensor([len(gap) + 1.0 for gap in gaps]).prod()
    if combinations == len(codebook) and all(torch.allclose(gap, gap[:1], rtol=1e-3) for gap in gaps):
        raise AdapterError(f"the codes are a fixed grid, as in FSQ or LFQ: {USE_TOKENIZER}")

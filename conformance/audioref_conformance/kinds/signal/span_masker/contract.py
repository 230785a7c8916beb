"""The contract of a span masker."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from audioref_conformance.kinds.model_calls import first_accepted, gaussian
from audioref_conformance.kinds.signal.span_masker.traits import SpanMaskerTraits, SpanMaskerTrial
from audioref_conformance.kinds.toolkit import AdapterError, Kind, as_tensor


def masked(trial: SpanMaskerTrial, x: Tensor, lengths: Sequence[int]) -> Tensor:
    """What the subject makes of a copy of ``x`` (B, D, T)."""
    y = as_tensor(trial.call(x.to(trial.device, copy=True), torch.tensor(lengths, device=trial.device)), "the result")
    if y.shape != x.shape:
        raise AdapterError(f"x of shape {tuple(x.shape)}, which is (B, D, T), gave a result of shape {tuple(y.shape)}")
    return y


def shortest_length(trial: SpanMaskerTrial) -> int:
    """A number of frames that it takes. Many maskers raise when they draw a span that is wider than the item."""

    def attempt(length: int) -> None:
        x = gaussian(0, 4, trial.traits.width, length)
        for _ in range(30):
            masked(trial, x, [length] * 4)

    return first_accepted((128, 256, 512), attempt)[0]


KIND = Kind(
    name="span_masker",
    summary="Hides random spans of a padded batch of features, as SpecAugment does.",
    arguments=("x", "lengths"),
    returns="a masked copy of `x` (B, D, T)",
    smoke=shortest_length,
    traits=SpanMaskerTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)

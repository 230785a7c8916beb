"""Calls a masker, and tells from its result where the masks lie, whatever it fills them with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from audioref_conformance.kinds.model_calls import first_accepted
from audioref_conformance.kinds.signal.span_masker.traits import SpanMaskerTrial
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor
from audioref_conformance.laws.rounding import gaussian

# Inputs lie near 5, so this admits some 20 roundings, as from taking a mean off and adding it again.
_ROUNDING = 1e-5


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


@dataclass(frozen=True)
class Draw:
    """One item's real frames (D, T) before and after a call, and which of their cells have changed."""

    before: np.ndarray
    after: np.ndarray
    cells: np.ndarray

    @property
    def bands(self) -> np.ndarray:
        """(D,): the channels under a frequency mask. If every cell has changed, that counts as a time mask."""
        whole = np.asarray(self.cells.all(1))
        return np.zeros_like(whole) if whole.all() else whole

    @property
    def frames(self) -> np.ndarray:
        """(T,): the frames under a time mask or a patch."""
        return self.cells[~self.bands].any(0)


class Driver:
    """A subject, with a ``length`` in frames that it takes, and whether it ``warps`` time."""

    def __init__(self, trial: SpanMaskerTrial) -> None:
        self.trial, self.length = trial, shortest_length(trial)
        self.warps = self._seems_to_warp() if trial.traits.warps is None else trial.traits.warps
        if self.warps:
            trial.remark("it warps time, so its masks were found on inputs that are constant in time")

    def batch(self, lengths: Sequence[int], constant: bool = False) -> Tensor:
        """Values that no mask is filled with, in the padding too. They vary in time unless ``constant``."""
        shape = (len(lengths), self.trial.traits.width, max(lengths))
        return 5 + (gaussian(0, *shape[:2], 1).expand(shape) if constant else gaussian(0, *shape))

    def draws(self, lengths: Sequence[int], calls: int, rows: Sequence[int] | None = None) -> Iterator[list[Draw]]:
        """For each call, what became of ``rows``; by default, of all."""
        x = self.batch(lengths, constant=self.warps)
        for call in range(calls):
            if call % 50 == 0:
                self.trial.restart_clock()
            y = masked(self.trial, x, lengths).float()
            pairs = ((each[row, :, : lengths[row]].numpy() for each in (x, y)) for row in rows or range(len(x)))
            yield [Draw(before, after, ~(np.abs(after - before) <= _ROUNDING)) for before, after in pairs]

    def _seems_to_warp(self) -> bool:
        """A warp changes most of an input that varies in time, and leaves one that doesn't to the masks."""
        lengths = [3 * self.length] * 2

        def changed_share(constant: bool) -> float:
            x = self.batch(lengths, constant)
            changes = [(masked(self.trial, x, lengths) - x).abs() > _ROUNDING for _ in range(20)]
            return float(torch.stack(changes).float().mean())

        varying = changed_share(constant=False)
        return varying > 0.4 and 0 < changed_share(constant=True) < varying - 0.25

"""Calls a masker, and tells from its result where the masks lie, whatever it fills them with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from audioref_conformance.kinds.models import gaussian, restart_clock
from audioref_conformance.kinds.span_masker.contract import masked, shortest_length
from audioref_conformance.kinds.span_masker.traits import SpanMaskerTrial

# Inputs lie near 5, so this admits some 20 roundings, as from taking a mean off and adding it again.
_ROUNDING = 1e-5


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
        self.warps = bool(trial.traits.warps)
        if trial.traits.warps is None:
            # A warp changes most of an input that varies in time, and nothing of one that doesn't.
            varying = self._changed_share()
            self.warps = True
            self.warps = varying > 0.4 and 0 < self._changed_share() < varying - 0.25
            if self.warps:
                trial.remark("it warps time, so its masks were found on inputs that are constant in time")

    def batch(self, lengths: Sequence[int]) -> Tensor:
        """Values that no mask is filled with, in the padding too."""
        shape = (len(lengths), self.trial.traits.width, max(lengths))
        noise = gaussian(0, *shape[:2], 1).expand(shape) if self.warps else gaussian(0, *shape)
        return 5 + noise

    def draws(self, lengths: Sequence[int], calls: int, rows: Sequence[int] | None = None) -> Iterator[list[Draw]]:
        """For each call, what became of ``rows``; by default, of all."""
        x = self.batch(lengths)
        for call in range(calls):
            if call % 50 == 0:
                restart_clock(self.trial)
            y = masked(self.trial, x, lengths).float()
            pairs = ((each[row, :, : lengths[row]].numpy() for each in (x, y)) for row in rows or range(len(x)))
            yield [Draw(before, after, ~(np.abs(after - before) <= _ROUNDING)) for before, after in pairs]

    def _changed_share(self) -> float:
        return float(np.mean([draw.cells.mean() for draws in self.draws([3 * self.length] * 2, 20) for draw in draws]))

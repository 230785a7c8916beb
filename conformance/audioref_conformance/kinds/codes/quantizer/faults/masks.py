"""Faults that let padding in."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.quantizer.faults.plain import Plain, subject


class _KeepsBatch(Plain):
    """Holds on to all of a call's vectors, padding included."""

    def flatten(self, x: Tensor) -> Tensor:
        self.batch = x.detach().flatten(0, 1)
        return super().flatten(x)


@subject("mask_start")
class StartsFromPadding(_KeepsBatch):
    """Draws its first codes before it applies the mask."""

    def start(self, rows: Tensor) -> None:
        super().start(self.batch.to(rows.dtype))


@subject("mask")
class AveragesPadding(_KeepsBatch):
    """Starts and revives from real vectors, and averages all."""

    def learn(self, rows: Tensor) -> None:
        super().learn(self.batch.to(rows.dtype))


@subject("survives_nan", "mask_revival")
class RevivesFromAnyVector(_KeepsBatch):
    """Keeps NaN and padding out of the averages, but not out of revival."""

    def revive(self, dead: Tensor, rows: Tensor) -> None:
        super().revive(dead, self.batch.to(rows.dtype))


@subject("mask_gradient")
class CommitsPadding(Plain):
    """Masks the codebook's update, and not the loss."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        values, indices, _ = super().forward(x, mask)
        return values, indices, self.loss(x, values.detach())


@subject("mask", "mask_start", "mask_revival", "survives_nan")
class LearnsFromPadding(Plain):
    """Masks the loss alone."""

    def usable(self, rows: Tensor, real: Tensor) -> Tensor:
        return rows.to(self.codes.dtype)


@subject("mask", "mask_start", "mask_revival")
class CountsZeroedPadding(Plain):
    """Zeroes the padding, which then trains the code nearest the origin."""

    def usable(self, rows: Tensor, real: Tensor) -> Tensor:
        return torch.where(real[:, None], rows, 0).to(self.codes.dtype)

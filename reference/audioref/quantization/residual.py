"""A stack of quantisers, each coding what the ones before it left."""

from typing import cast

import torch
from torch import Tensor, nn
from typing_extensions import Unpack

from audioref._arguments import check_float, check_int
from audioref._seeding import derive_seed
from audioref.quantization._layout import NO_CODE, Rows, check_indices
from audioref.quantization.explicit import LearningOptions, Quantized, VectorQuantizer

__all__ = ["ResidualVQ"]


class ResidualVQ(nn.Module):
    """Residual vector quantisation: ``values, indices, loss = quantizer(x)``.

    The values are the sum of the stages' codes, and the loss is the sum of their losses, each of which reaches ``x``.
    Indices have the stages where ``x`` has its vectors, (B, D, T) → (B, Q, T), and are −1 for a stage left out.

    Args:
        latent_dim: D, the size of a vector.
        num_tokens: K, the number of codes in each stage.
        num_stages: Q.
        dim: the axis along which vectors lie.
        dropout: the probability that a training call draws its depth evenly from 1 to Q, the same on every rank.
        seed: decides the initial codes and every later draw.
        **options: ``VectorQuantizer``'s other keywords, for every stage.
    """

    def __init__(
        self,
        latent_dim: int,
        num_tokens: int,
        num_stages: int,
        dim: int = 1,
        *,
        dropout: float = 0.0,
        seed: int = 0,
        **options: Unpack[LearningOptions],
    ) -> None:
        super().__init__()
        self.num_stages = check_int("num_stages", num_stages, 1)
        self.dim = check_int("dim", dim)
        self.dropout = check_float("dropout", dropout, 0, 1)
        seeds = [derive_seed(check_int("seed", seed), "stage", stage) for stage in range(self.num_stages)]
        self.stages = nn.ModuleList(VectorQuantizer(latent_dim, num_tokens, dim, seed=s, **options) for s in seeds)

    def forward(self, x: Tensor, mask: Tensor | None = None, *, depth: int | None = None) -> Quantized:
        """Quantise ``x`` as ``VectorQuantizer`` does. ``depth`` uses only the first stages, in place of dropout."""
        rows, indices, stages = self._begin(x, mask, depth)
        residual = rows.vectors
        total = torch.zeros_like(residual)
        loss = residual.new_zeros(())
        used = 0
        while used < len(stages):
            codes, indices[:, used], stage_loss = stages[used]._quantize_rows(residual)
            # The codes are detached. Subtracting straight-through values would cancel later stages' gradients.
            residual, total, loss = residual - codes, total + codes, loss + stage_loss
            used += 1
            if used == 1 and depth is None and self.training:
                stages = stages[: self._draw_depth()]  # Only now is the first stage's seed the same on all ranks.
        for stage in self._stages()[used:]:
            # A zero gradient, since DistributedDataParallel waits for one from every parameter.
            loss = loss + stage.embedding.weight[:0].sum()
        return Quantized(rows.values(total), rows.indices(indices), loss)

    @torch.no_grad()
    def encode(self, x: Tensor, mask: Tensor | None = None, *, depth: int | None = None) -> Tensor:
        """The indices that evaluation gives. Changes no state, in either mode."""
        rows, indices, stages = self._begin(x, mask, depth)
        residual = rows.vectors
        for number, stage in enumerate(stages):
            codes, indices[:, number] = stage._search(residual)
            residual = residual - codes
        return rows.indices(indices)

    def decode(self, indices: Tensor) -> Tensor:
        """Indices of the first 1 to Q stages, on axis ``dim`` → the sum of their codes. −1 adds nothing."""
        stages = self._stages()
        indices = check_indices(indices, stages[0].num_tokens)
        if not -indices.ndim <= self.dim < indices.ndim or not 1 <= indices.shape[self.dim] <= self.num_stages:
            raise ValueError(
                f"indices must have 1 to {self.num_stages} stages on axis {self.dim}, got shape {tuple(indices.shape)}"
            )
        first, *rest = (stage._look_up(chosen) for stage, chosen in zip(stages, indices.unbind(self.dim), strict=False))
        return sum(rest, first).movedim(-1, self.dim)

    def usage(self) -> Tensor:
        """(Q, K): each stage's ``VectorQuantizer.usage``."""
        return torch.stack([stage.usage() for stage in self._stages()])

    def perplexity(self) -> Tensor:
        """(Q,): each stage's ``VectorQuantizer.perplexity``."""
        return torch.stack([stage.perplexity() for stage in self._stages()])

    def _stages(self) -> list[VectorQuantizer]:
        return cast(list[VectorQuantizer], list(self.stages))

    def _begin(self, x: Tensor, mask: Tensor | None, depth: int | None) -> tuple[Rows, Tensor, list[VectorQuantizer]]:
        """The checked input, indices (N, Q) to fill in, and the stages that may run."""
        stages = self._stages()[: None if depth is None else check_int("depth", depth, 1, self.num_stages)]
        rows = Rows(x, mask, self.dim, stages[0].embedding.weight)
        return rows, torch.full((len(rows.vectors), self.num_stages), NO_CODE, device=x.device), stages

    def _draw_depth(self) -> int:
        if self.dropout == 0:
            return self.num_stages
        generator = self._stages()[0]._generator("depth")
        chance, place = torch.rand(2, generator=generator, dtype=torch.float64, device="cpu").tolist()
        return 1 + int(place * self.num_stages) if chance < self.dropout else self.num_stages

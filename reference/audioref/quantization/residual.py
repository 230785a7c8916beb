"""A stack of quantisers, each coding what the ones before it left."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from typing_extensions import Self, Unpack

from audioref._arguments import check_float, check_int
from audioref._seeding import derive_seed
from audioref.quantization._graphs import is_recomputing
from audioref.quantization._layout import NO_CODE, Rows, check_indices
from audioref.quantization._loading import LoadsWhole
from audioref.quantization._vectors import check_codes, last_axis_to
from audioref.quantization.explicit import LearningOptions, Quantized, VectorQuantizer
from audioref.quantization.search import nearest_code

__all__ = ["ResidualVQ"]


class ResidualVQ(LoadsWhole):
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

    @classmethod
    def from_codebooks(
        cls,
        codebooks: Iterable[Tensor | np.ndarray],
        dim: int = 1,
        *,
        freeze: bool = False,
        dropout: float = 0.0,
        seed: int = 0,
        **options: Unpack[LearningOptions],
    ) -> Self:
        """``VectorQuantizer.from_codebook`` for every stage, from Q codebooks (K, D) or one tensor (Q, K, D)."""
        books = [check_codes(f"codebooks[{number}]", codes) for number, codes in enumerate(codebooks)]
        if len({(codes.shape, codes.dtype, codes.device) for codes in books}) != 1:
            found = ", ".join(f"{tuple(codes.shape)} {codes.dtype} on {codes.device}" for codes in books) or "none"
            raise ValueError(f"codebooks must be one or more of the same shape, dtype and device, got {found}")
        num_tokens, latent_dim = books[0].shape
        quantizer = cls(latent_dim, num_tokens, len(books), dim, dropout=dropout, seed=seed, **options)
        for stage, codes in zip(quantizer._stages(), books, strict=True):
            stage._adopt(codes)
        return quantizer.freeze(freeze)

    def freeze(self, frozen: bool = True) -> Self:
        """``VectorQuantizer.freeze`` on every stage. For one stage, call it on ``stages[i]``."""
        for stage in self._stages():
            stage.freeze(frozen)
        return self

    def forward(self, x: Tensor, mask: Tensor | None = None, *, depth: int | None = None) -> Quantized:
        """Quantise ``x`` as ``VectorQuantizer`` does. ``depth`` uses only the first stages, in place of dropout."""
        rows, stages = self._begin(x, mask, depth)
        residual = rows.vectors
        total = torch.zeros_like(residual)
        loss = residual.new_zeros(())
        chosen: list[Tensor] = []
        while len(chosen) < len(stages):
            codes, indices, stage_loss = stages[len(chosen)]._quantize_rows(residual)
            # The codes are detached. Subtracting straight-through values would cancel later stages' gradients.
            residual, total, loss = residual - codes, total + codes, loss + stage_loss
            chosen.append(indices)
            if len(chosen) == 1 and depth is None and self.training:
                stages = stages[: self._draw_depth()]  # Only now is the first stage's seed the same on all ranks.
        for stage in self._stages()[len(chosen) :]:
            # A zero gradient, since DistributedDataParallel waits for one from every parameter.
            loss = loss + stage._codes()[:0].sum()
        return Quantized(rows.values(total), rows.indices(self._stack(chosen)), loss)

    @torch.no_grad()
    def encode(self, x: Tensor, mask: Tensor | None = None, *, depth: int | None = None) -> Tensor:
        """The indices that evaluation gives. Changes no state, in either mode."""
        rows, stages = self._begin(x, mask, depth)
        residual = rows.vectors
        chosen = []
        for stage in stages:
            chosen.append(nearest_code(residual, stage.embedding.weight))
            residual = residual - stage.embedding.weight.index_select(0, chosen[-1])
        return rows.indices(self._stack(chosen))

    def decode(self, indices: Tensor) -> Tensor:
        """Indices of the first 1 to Q stages, on axis ``dim`` → the sum of their codes. −1 adds nothing."""
        stages = self._stages()
        indices = check_indices(indices, stages[0].num_tokens)
        if not -indices.ndim <= self.dim < indices.ndim or not 1 <= indices.shape[self.dim] <= self.num_stages:
            raise ValueError(
                f"indices must have 1 to {self.num_stages} stages on axis {self.dim}, got shape {tuple(indices.shape)}"
            )
        first, *rest = (stage._look_up(chosen) for stage, chosen in zip(stages, indices.unbind(self.dim), strict=False))
        return last_axis_to(self.dim, sum(rest, first))

    def usage(self) -> Tensor:
        """(Q, K): each stage's ``VectorQuantizer.usage``."""
        return torch.stack([stage.usage() for stage in self._stages()])

    def perplexity(self) -> Tensor:
        """(Q,): each stage's ``VectorQuantizer.perplexity``."""
        return torch.stack([stage.perplexity() for stage in self._stages()])

    def _stages(self) -> list[VectorQuantizer]:
        return cast(list[VectorQuantizer], list(self.stages))

    def _begin(self, x: Tensor, mask: Tensor | None, depth: int | None) -> tuple[Rows, list[VectorQuantizer]]:
        """The checked input, and the stages that may run."""
        stages = self._stages()[: None if depth is None else check_int("depth", depth, 1, self.num_stages)]
        return Rows(x, mask, self.dim, stages[0].embedding.weight), stages

    def _stack(self, chosen: list[Tensor]) -> Tensor:
        """The first stages' indices, each (N,) → (N, Q), with −1 for the stages left out."""
        return F.pad(torch.stack(chosen, 1), (0, self.num_stages - len(chosen)), value=NO_CODE)

    def _draw_depth(self) -> int:
        if self.dropout == 0:
            return self.num_stages
        if is_recomputing():
            raise RuntimeError(
                "ResidualVQ is being called again in the backward pass, as activation checkpointing does, and could "
                "draw another depth: call it outside the checkpointed function, or pass depth="
            )
        generator = self._stages()[0]._generator("depth")
        chance, place = torch.rand(2, generator=generator, dtype=torch.float64, device="cpu").tolist()
        return 1 + int(place * self.num_stages) if chance < self.dropout else self.num_stages

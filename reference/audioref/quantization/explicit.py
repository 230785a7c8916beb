"""Quantisation that returns its loss."""

from typing import NamedTuple, TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor

from audioref._arguments import check_choice, check_float, check_int
from audioref.quantization._layout import NO_CODE, Rows, check_indices
from audioref.quantization._vectors import is_finite
from audioref.quantization.codebook import Codebook
from audioref.quantization.search import nearest_code

__all__ = ["Quantized", "VectorQuantizer"]


class Quantized(NamedTuple):
    """What a quantiser returns."""

    values: Tensor
    """The codes, in the input's shape and dtype; 0 on padding. Their gradient goes straight to the input."""
    indices: Tensor
    """Int64; −1 on padding."""
    loss: Tensor
    """A scalar of at least float32, to add to the task loss."""


class LearningOptions(TypedDict, total=False):
    """The keywords of ``VectorQuantizer`` that other constructors pass on to it."""

    commitment: float
    update: str
    decay: float
    init_mode: str
    kmeans_iters: int
    max_age: int | None


class VectorQuantizer(Codebook):
    """A vector quantiser with an explicit loss: ``values, indices, loss = quantizer(x)``.

    With e the chosen codes and sg the stop-gradient, the loss is ``commitment · mean((x − sg(e))²)``, plus
    ``mean((sg(x) − e)²)`` where the codebook learns by gradient. Means are over the elements of unpadded vectors.

    A vector that holds NaN or ±∞ gets index 0, and makes its output and the loss non-finite. It never reaches the
    codebook. In a process group, every rank must make the same training calls; evaluation needs no other rank.

    Args:
        latent_dim: D, the size of a vector.
        num_tokens: K, the number of codes.
        dim: the axis along which vectors lie.
        commitment: the weight of the term that pulls inputs towards their codes.
        update: ``"ema"`` keeps each code at the moving average of its vectors; ``"gradient"`` leaves it to the
            optimiser.
        decay: what a training call leaves of the moving averages, from 0 to below 1.
        init_mode: ``"kmeans"`` or ``"first"`` (vectors as they are) on the first training batch, or ``"normal"``.
        kmeans_iters: the rounds of k-means.
        max_age: a code unused for more training calls than this is replaced by a batch vector; None never replaces.
        seed: decides the initial codes and every later draw.
    """

    counts: Tensor

    def __init__(
        self,
        latent_dim: int,
        num_tokens: int,
        dim: int = 1,
        *,
        commitment: float = 0.25,
        update: str = "ema",
        decay: float = 0.99,
        init_mode: str = "kmeans",
        kmeans_iters: int = 10,
        max_age: int | None = 100,
        seed: int = 0,
    ) -> None:
        check_choice("init_mode", init_mode, ("kmeans", "first", "normal"))
        super().__init__(latent_dim, num_tokens, dim, init_mode, max_age, seed)
        self.commitment = check_float("commitment", commitment, 0)
        self.update = check_choice("update", update, ("ema", "gradient"))
        self.decay = check_float("decay", decay, 0)
        if self.decay >= 1:
            raise ValueError(f"decay must be below 1, got {decay!r}")
        self.kmeans_iters = check_int("kmeans_iters", kmeans_iters, 1)
        # The moving sum of a code's vectors is counts × code. Were it stored too, it could go stale.
        self.register_buffer("counts", torch.zeros(self.num_tokens))
        if update == "ema":
            codes = self.embedding.weight.detach()
            del self.embedding.weight
            self.embedding.register_buffer("weight", codes)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Quantized:
        """Quantise ``x`` (D on axis ``dim``). ``mask``, True on real vectors, and the indices lack that axis."""
        rows = Rows(x, mask, self.dim, self.embedding.weight)
        codes, indices, loss = self._quantize_rows(rows.vectors)
        return Quantized(rows.values(codes), rows.indices(indices), loss)

    @torch.no_grad()
    def encode(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """The indices that evaluation gives. Changes no state, in either mode."""
        rows = Rows(x, mask, self.dim, self.embedding.weight)
        return rows.indices(self._search(rows.vectors)[1])

    def decode(self, indices: Tensor) -> Tensor:
        """Indices → codes, with D inserted as axis ``dim``. −1 gives zeros."""
        indices = check_indices(indices, self.num_tokens)
        if not -indices.ndim - 1 <= self.dim <= indices.ndim:
            raise ValueError(f"indices of shape {tuple(indices.shape)} have too few axes for dim={self.dim}")
        return self._look_up(indices).movedim(-1, self.dim)

    def usage(self, indices: Tensor | None = None) -> Tensor:
        """(K,): each code's share of ``indices``, or by default of recent training vectors on all ranks."""
        counts = self.counts
        if indices is not None:
            indices = check_indices(indices, self.num_tokens)
            counts = indices[indices != NO_CODE].bincount(minlength=self.num_tokens).to(counts.dtype)
        return counts / counts.sum().clamp(min=torch.finfo(counts.dtype).tiny)

    def perplexity(self, indices: Tensor | None = None) -> Tensor:
        """The exponential of ``usage``'s entropy: from 1 (one code, or none used) to K (all equally)."""
        return torch.special.entr(self.usage(indices)).sum().exp()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, update={self.update!r}"

    def _look_up(self, indices: Tensor) -> Tensor:
        return self.embedding(indices.clamp(min=0)).masked_fill((indices == NO_CODE)[..., None], 0)

    def _search(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        weight = self.embedding.weight.to(vectors.dtype)
        indices = nearest_code(vectors, weight)
        return weight.index_select(0, indices), indices

    def _quantize_rows(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One call on vectors (N, D) → detached codes (N, D), indices (N,) and the loss."""
        fixed = vectors.detach()
        if self.training:
            self._prepare(fixed, self.kmeans_iters if self.init_mode == "kmeans" else 0)
        codes, indices = self._search(fixed)
        loss = self.commitment * F.mse_loss(vectors, codes.detach(), reduction="sum")
        if self.update == "gradient":
            targets = torch.where(is_finite(fixed)[:, None], fixed, codes.detach())
            loss = loss + F.mse_loss(codes, targets, reduction="sum")
        if self.training:
            self._average(*self._record(fixed, indices, with_offsets=self.update == "ema"))
        return codes.detach(), indices, loss / max(vectors.numel(), 1)

    @torch.no_grad()
    def _average(self, counts: Tensor, offsets: Tensor) -> None:
        self.counts.copy_(torch.where(counts.any(), self.counts.lerp(counts, 1 - self.decay), self.counts))
        if self.update == "ema":
            rate = torch.where(counts > 0, (1 - self.decay) / self.counts, 0)
            self.embedding.weight.addcmul_(offsets, rate[:, None])

    def _replace(self, codes: Tensor, vectors: Tensor) -> Tensor:
        replaced = super()._replace(codes, vectors)
        self.counts[replaced] = 0
        return replaced

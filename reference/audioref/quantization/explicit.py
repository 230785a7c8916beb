"""Quantisation that returns its loss."""

from typing import NamedTuple, TypedDict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from typing_extensions import Self, Unpack

from audioref._arguments import check_choice, check_float, check_int
from audioref.quantization._layout import NO_CODE, Rows, check_indices
from audioref.quantization._vectors import check_codes, is_broken, last_axis_to, mean_divisor, working_dtype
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
            Codes that were set or loaded before that batch are kept.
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
        dtype = working_dtype(self.embedding.weight)
        self.register_buffer("counts", torch.zeros(self.num_tokens, dtype=dtype))
        if update == "ema":
            codes = self.embedding.weight.detach().to(dtype)
            del self.embedding.weight
            self.embedding.register_buffer("weight", codes)

    @classmethod
    def from_codebook(
        cls,
        codes: Tensor | np.ndarray,
        dim: int = 1,
        *,
        freeze: bool = False,
        seed: int = 0,
        **options: Unpack[LearningOptions],
    ) -> Self:
        """A quantiser that has already started, from a copy of ``codes`` (K, D), on their device.

        Training goes on from them, unless ``freeze`` holds them still. The other arguments are the constructor's.
        """
        codes = check_codes("codes", codes)
        quantizer = cls(codes.shape[1], len(codes), dim, seed=seed, **options)
        quantizer._adopt(codes)
        return quantizer.freeze(freeze)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Quantized:
        """Quantise ``x`` (D on axis ``dim``). ``mask``, True on real vectors, and the indices lack that axis."""
        rows = Rows(x, mask, self.dim, self.embedding.weight)
        codes, indices, loss = self._quantize_rows(rows.vectors)
        return Quantized(rows.values(codes), rows.indices(indices), loss)

    @torch.no_grad()
    def encode(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """The indices that evaluation gives. Changes no state, in either mode."""
        rows = Rows(x, mask, self.dim, self.embedding.weight)
        return rows.indices(nearest_code(rows.vectors, self.embedding.weight))

    def decode(self, indices: Tensor) -> Tensor:
        """Indices → codes, with D inserted as axis ``dim``. −1 gives zeros."""
        indices = check_indices(indices, self.num_tokens)
        if not -indices.ndim - 1 <= self.dim <= indices.ndim:
            raise ValueError(f"indices of shape {tuple(indices.shape)} have too few axes for dim={self.dim}")
        return last_axis_to(self.dim, self._look_up(indices))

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
        return F.embedding(indices.clamp(min=0), self._codes()).masked_fill((indices == NO_CODE)[..., None], 0)

    @torch.no_grad()
    def _adopt(self, codes: Tensor) -> None:
        self.to(codes.device, working_dtype(codes))
        self.embedding.weight.copy_(codes)
        self._keep_codes()

    def _keep_codes(self) -> None:
        super()._keep_codes()
        if self.update == "ema" and not self.counts.any():
            # As if one vector had chosen each code in every call so far. With no past, a code's first update would
            # take it all the way to the mean of a few vectors.
            self.counts.fill_(1)

    def _quantize_rows(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One call, with all that training does: vectors (N, D) → detached codes (N, D), indices (N,) and the loss."""
        fixed, stepping = vectors.detach(), self._takes_a_step()

        # Find the nearest codes. Training first starts the codebook, or replaces its dead codes, if that is due.
        if stepping:
            indices = self._renew_and_search(fixed, self.kmeans_iters if self.init_mode == "kmeans" else 0)
        else:
            indices = nearest_code(fixed, self.embedding.weight)
        learned_codes = self._codes().to(vectors.dtype).index_select(0, indices)
        codes = learned_codes.detach()

        # The loss pulls vectors towards their codes, and a gradient codebook's codes towards their finite vectors.
        loss = self.commitment * F.mse_loss(vectors, codes, reduction="sum")
        if self.update == "gradient":
            targets = torch.where(is_broken(fixed)[:, None], codes, fixed)
            loss = loss + F.mse_loss(learned_codes, targets, reduction="sum")
        loss = loss / mean_divisor(vectors)
        if not stepping:
            return codes, indices, loss

        # Count each code's vectors on all ranks, and age the codes that have none.
        averaging = self.update == "ema" and not self.frozen
        counts, offsets = self._totals(fixed, indices, codes if averaging else None)
        unused, any_used = counts == 0, counts.any()
        self._grow_older(unused, any_used)

        # counts ← decay · counts + (1 − decay) · this call's, unless it had no usable vector.
        torch.where(any_used, self.counts.lerp(counts, 1 - self.decay), self.counts, out=self.counts)

        # code ← the same average of the sum of its vectors, over its counts. That is this step from the old code.
        if averaging:
            rate = ((1 - self.decay) / self.counts).masked_fill_(unused, 0)
            self.embedding.weight.detach().addcmul_(offsets, rate[:, None])
        return codes, indices, loss

    def _replace(self, codes: Tensor, vectors: Tensor) -> Tensor:
        replaced = super()._replace(codes, vectors)
        self.counts.index_fill_(0, replaced, 0)
        return replaced

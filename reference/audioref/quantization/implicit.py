"""Quantisation whose loss exists only in the backward pass."""

from typing import Any

import torch
from torch import Tensor

from audioref._arguments import check_choice, check_float
from audioref.quantization._vectors import check_floating, is_broken, last_axis_to, vectors_last, working_dtype
from audioref.quantization.codebook import Codebook
from audioref.quantization.search import nearest_code

__all__ = ["VQ", "quantize"]

_NO_FLOAT16 = (
    "VQ and quantize can't train in float16: they add their loss in the backward pass, where a GradScaler's factor "
    "doesn't reach it, so the codebook would hardly learn. Use bfloat16 without a GradScaler, or use "
    "VectorQuantizer.from_codebook(vq.embedding.weight, update='gradient') and add the loss that it returns"
)


class _ImplicitLoss(torch.autograd.Function):
    """Vectors and their codes, both (N, D) → the codes, straight through, plus the gradient of the VQ-VAE loss."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, codes: Tensor, commitment: float, is_scaled: bool) -> Tensor:
        ctx.save_for_backward(vectors, codes)
        ctx.commitment, ctx.is_scaled = commitment, is_scaled
        # x + (e − x), in the order that gives e to the last bit and still shows a NaN in x.
        return codes + (vectors - vectors)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        if ctx.is_scaled and (ctx.commitment or ctx.needs_input_grad[1]):
            raise RuntimeError(_NO_FLOAT16)
        vectors, codes = ctx.saved_tensors
        scale = 2 / max(vectors.numel(), 1)
        vector_gradient = output_gradient.add(vectors - codes.detach(), alpha=ctx.commitment * scale)
        code_gradient = torch.where(is_broken(vectors)[:, None], 0, scale * (codes - vectors.detach()))
        return vector_gradient, code_gradient, None, None


def quantize(inputs: Tensor, codebook: Tensor, commitment: float = 0.25) -> tuple[Tensor, Tensor]:
    """Replace each vector with its nearest code, and add the VQ-VAE loss's gradient on the way back.

    With e the chosen codes and sg the stop-gradient, the output is ``x + sg(e − x)`` and the loss is
    ``mean((sg(x) − e)²) + commitment · mean((x − sg(e))²)``. That gradient ignores whatever scales the task loss (a
    ``GradScaler``, gradient accumulation); ``VectorQuantizer`` returns its loss, and has no such limit. In float16,
    where the loss is always scaled, the backward pass raises a ``RuntimeError``.

    A vector that holds NaN or ±∞ gets index 0, comes out with NaN there, and adds nothing to the codebook's gradient.

    Args:
        inputs: (…, D).
        codebook: (K, D).
        commitment: the weight of the term that pulls inputs towards their codes.

    Returns:
        Codes (…, D), in the dtype that the two tensors promote to, and int64 indices (…, 1).
    """
    return check_and_quantize(inputs, codebook, commitment, refuse_float16=True)


def check_and_quantize(
    inputs: Tensor, codebook: Tensor, commitment: float, refuse_float16: bool
) -> tuple[Tensor, Tensor]:
    """``quantize``, with its refusal of float16 left to the caller, since the copied code has none."""
    commitment = check_float("commitment", commitment, 0)
    check_floating("inputs", inputs)
    check_floating("codebook", codebook)
    if codebook.ndim != 2 or codebook.numel() == 0:
        raise ValueError(
            f"codebook must be (K, D) and not empty, got shape {tuple(codebook.shape)} "
            f"for inputs of shape {tuple(inputs.shape)}"
        )
    vectors = vectors_last("inputs", inputs, -1, codebook).reshape(-1, codebook.shape[1])
    return _pass_through(inputs, vectors, codebook, nearest_code(vectors, codebook), commitment, refuse_float16)


def _pass_through(
    inputs: Tensor, vectors: Tensor, codebook: Tensor, indices: Tensor, commitment: float, refuse_float16: bool = True
) -> tuple[Tensor, Tensor]:
    """``quantize``'s result, given ``inputs`` as ``vectors`` (N, D) and their ``indices`` (N,)."""
    dtype = working_dtype(inputs, codebook)
    is_scaled = refuse_float16 and _runs_in_float16(inputs)
    codes = _ImplicitLoss.apply(vectors.to(dtype), codebook.to(dtype).index_select(0, indices), commitment, is_scaled)
    codes = codes.to(torch.promote_types(inputs.dtype, codebook.dtype))
    return codes.reshape(inputs.shape), indices.reshape(*inputs.shape[:-1], 1)


def _runs_in_float16(inputs: Tensor) -> bool:
    device = inputs.device.type
    # Under autocast, a normalisation just before the quantiser gives float32.
    autocasts = device in ("cpu", "cuda") and torch.is_autocast_enabled(device)
    return inputs.dtype == torch.float16 or (autocasts and torch.get_autocast_dtype(device) == torch.float16)


class VQ(Codebook):
    """``quantize`` along one axis, with a learned codebook whose unused codes are replaced by batch vectors.

    Its loss is implicit, so nothing that scales the task loss reaches it. It refuses to train in float16, and with four
    accumulation steps its gradient is four times too large. Use ``VectorQuantizer`` with either.

    Args:
        latent_dim: D, the size of a vector.
        num_tokens: K, the number of codes.
        dim: the axis along which vectors lie.
        commitment: as in ``quantize``.
        init_mode: ``"normal"`` for N(0, 1.1²), or ``"first"`` for vectors of the first training batch.
        return_indices: whether a call returns ``(codes, indices)`` or only the codes.
        max_age: a code unused for more training calls than this is replaced; None never replaces. Ages start here,
            so codes that the first batch doesn't use go at the second. Codes that were set or loaded begin at 0.
        seed: decides the initial codes and every later draw.
    """

    def __init__(
        self,
        latent_dim: int,
        num_tokens: int,
        dim: int = 1,
        commitment: float = 0.25,
        init_mode: str = "normal",
        return_indices: bool = True,
        max_age: int | None = 1000,
        *,
        seed: int = 0,
    ) -> None:
        check_choice("init_mode", init_mode, ("normal", "first"))
        super().__init__(latent_dim, num_tokens, dim, init_mode, max_age, seed)
        self.commitment = check_float("commitment", commitment, 0)
        self.return_indices = return_indices
        self.age.fill_(self.max_age or 0)

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """``x`` with D on axis ``dim`` → codes of the same shape, and int64 indices with size 1 on that axis."""
        inputs = vectors_last("x", x, self.dim, self.embedding.weight).contiguous()
        vectors = inputs.view(-1, self.latent_dim)
        if self._takes_a_step():
            indices = self._renew_and_search(vectors.detach())
            counts, _ = self._totals(vectors.detach(), indices)
            self._grow_older(counts == 0, counts.any())
        else:
            indices = nearest_code(vectors, self.embedding.weight)
        codes, indices = _pass_through(inputs, vectors, self._codes(), indices, self.commitment)
        codes = last_axis_to(self.dim, codes)
        return (codes, last_axis_to(self.dim, indices)) if self.return_indices else codes

    def _keep_codes(self) -> None:
        super()._keep_codes()
        if (self.age == (self.max_age or 0)).all():  # Ages that were loaded with the codes stay.
            self.age.zero_()

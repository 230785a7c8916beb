"""Finite scalar quantisation: each channel is rounded to a few levels, and there is no codebook to learn."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from typing_extensions import Self

from audioref._arguments import check_int
from audioref._integers import check_integers
from audioref.quantization._layout import NO_CODE
from audioref.quantization._vectors import check_floating, send, working_dtype
from audioref.quantization.explicit import Quantized

__all__ = ["FiniteScalarQuantizer"]

_STRETCH = 1.001  # the published margin by which tanh's range passes the outermost levels
_MAX_LEVELS = 1000  # with more, that margin would reach a level beyond the last
_MAX_TOKENS = 2**53  # onnxruntime sums integers in float64, and would round larger indices


class FiniteScalarQuantizer(torch.nn.Module):
    """Finite scalar quantisation (FSQ): ``values, indices, loss = quantizer(x)``, where the loss is always 0.

    A channel with L levels is squashed by tanh, rounded to an integer from −(L // 2) to (L − 1) // 2, and divided by
    L // 2. The gradient passes through the rounding, and is that of the squashing. A vector's index has its channels'
    levels as digits, the first channel's lowest.

    Rounding is done in at least float32 and indices in int64, whatever the dtype of the module or of ``x``. NaN stays
    NaN in the values, and counts as 0 in the index. The module learns nothing, and adds nothing to a checkpoint.

    Args:
        levels: L for each of the D channels, from 2 to 1,000. Their product is ``num_tokens``.
        dim: the axis along which vectors lie.
    """

    _decoded_like: Tensor

    def __init__(self, levels: Sequence[int], dim: int = 1) -> None:
        super().__init__()
        if not isinstance(levels, Sequence):
            raise TypeError(f"levels must be a sequence with a count for each channel, got {levels!r}")
        self.levels = tuple(check_int("levels", count, 2, _MAX_LEVELS) for count in levels)
        self.dim = check_int("dim", dim)
        self.latent_dim = len(self.levels)
        self.num_tokens = math.prod(self.levels)
        if not 2 <= self.num_tokens <= _MAX_TOKENS:
            raise ValueError(f"levels must give at least 2 tokens and at most 2**53, got {levels!r}")
        self._place_values = [math.prod(self.levels[:channel]) for channel in range(self.latent_dim)]
        middle_digits = [count // 2 for count in self.levels]  # those of the value 0
        self._token_of_zeros = sum(
            digit * place for digit, place in zip(middle_digits, self._place_values, strict=True)
        )
        self._make_tables(torch.device("cpu"))
        self.register_buffer("_decoded_like", torch.zeros(()), persistent=False)  # holds the module's dtype

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Quantized:
        """Quantise ``x`` (D on axis ``dim``). ``mask``, True on real vectors, and the indices lack that axis."""
        squashed, middle = self._squash(x, mask)
        rounded = squashed.detach().round()
        # In this order, the values are the rounded ones to the last bit.
        values = (squashed - squashed.detach()).add_(rounded).div_(middle)
        indices = self._indices(rounded, mask)
        return Quantized(values.to(x.dtype).movedim(0, self.dim).contiguous(), indices, values.new_zeros(()))

    def encode(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """The indices that ``forward`` gives."""
        return self._indices(self._squash(x, mask)[0].detach().round(), mask)

    def decode(self, indices: Tensor) -> Tensor:
        """Indices → values in the module's dtype, with D inserted as axis ``dim``. −1 gives zeros."""
        indices = check_integers("indices", indices, NO_CODE, self.num_tokens - 1, "the last token")
        if not -indices.ndim - 1 <= self.dim <= indices.ndim:
            raise ValueError(f"indices of shape {tuple(indices.shape)} have too few axes for dim={self.dim}")
        indices = indices.masked_fill(indices == NO_CODE, self._token_of_zeros)
        levels, places = _columns(self._digits, indices.device, indices.ndim)
        digits = (indices // places).fmod(levels)
        middle = (levels // 2).to(working_dtype(self._decoded_like))
        values = (digits - middle) / middle
        return values.to(self._decoded_like.dtype).movedim(0, self.dim).contiguous()

    def extra_repr(self) -> str:
        return f"levels={self.levels}, dim={self.dim}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Have the tables ready on the module's device, so that no call needs to send them."""
        super()._apply(fn, recurse)
        if not self._decoded_like.is_meta:
            self._make_tables(self._decoded_like.device)
        return self

    def _make_tables(self, device: torch.device) -> None:
        """They are no buffers, since whatever averages or empties a model's buffers would change the tokens."""
        with torch.inference_mode(False):
            self._digits = torch.tensor([self.levels, self._place_values], device=device)
            self._curves32 = _curves(self.levels, torch.float32).to(device)
            self._curves64 = _curves(self.levels, torch.float64)  # Some devices have no float64.

    def _squash(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """``x`` as (D, ...), within the range that rounds to each channel's levels, and the divisors (D, 1, ...).

        Padding rounds to 0. With the few channels on the first axis, each operation runs along the many vectors.
        """
        self._check(x, mask)
        vectors = x.movedim(self.dim, 0).to(working_dtype(x)).contiguous()
        if mask is not None:
            vectors = vectors.masked_fill(~send(mask, x.device), 0)
        curves = self._curves64 if x.dtype == torch.float64 else self._curves32
        shift, radius, offset, middle = _columns(curves, x.device, x.ndim - 1)
        return ((vectors + shift).tanh_() * radius).sub_(offset), middle

    def _indices(self, rounded: Tensor, mask: Tensor | None) -> Tensor:
        _, places = _columns(self._digits, rounded.device, rounded.ndim - 1)
        indices = rounded.nan_to_num(0).long().mul_(places).sum(0) + self._token_of_zeros
        return indices if mask is None else indices.masked_fill(~send(mask, indices.device), NO_CODE)

    def _check(self, x: Tensor, mask: Tensor | None) -> None:
        check_floating("x", x)
        if not -x.ndim <= self.dim < x.ndim or x.shape[self.dim] != self.latent_dim:
            raise ValueError(
                f"x of shape {tuple(x.shape)} must have size {self.latent_dim} on axis {self.dim}, "
                f"to match levels={self.levels}"
            )
        if mask is None:
            return
        if not isinstance(mask, Tensor) or mask.dtype != torch.bool:
            raise TypeError(f"mask must be a bool tensor, got {getattr(mask, 'dtype', type(mask).__name__)}")
        if mask.shape != x.select(self.dim, 0).shape:
            raise ValueError(
                f"mask must have the shape of x, {tuple(x.shape)}, without axis {self.dim}, got {tuple(mask.shape)}"
            )


def _curves(counts: Sequence[int], dtype: torch.dtype) -> Tensor:
    """(4, D): each channel's shift, radius, offset and divisor."""
    levels = torch.tensor(counts, dtype=dtype, device="cpu")
    radius = (levels - 1) * _STRETCH / 2
    # An even number of levels lies half a step off centre, and the shift brings an input of 0 back to 0.
    offset = (1 - levels % 2) / 2
    # Two levels split at 0. Shifted, they would split at −3.8, and the lower one would hardly ever be used.
    shift = (offset / radius).atanh().masked_fill(levels == 2, 0)
    return torch.stack([shift, radius, offset, levels // 2])


def _columns(table: Tensor, device: torch.device, axes: int) -> tuple[Tensor, ...]:
    """The rows of ``table`` on ``device``, each as (D, 1, ...) with ``axes`` ones."""
    return send(table, device).view(*table.shape, *[1] * axes).unbind()

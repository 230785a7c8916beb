"""Between a padded batch with vectors on any axis, and the rows that a codebook sees."""

import math

import torch
from torch import Tensor

from audioref.quantization._graphs import as_operator, is_exporting
from audioref.quantization._vectors import last_axis_to, vectors_last, working_dtype

NO_CODE = -1


class Rows:
    """The real vectors of ``x`` as ``vectors`` (N, D), in at least float32, and the way back to ``x``'s layout."""

    def __init__(self, x: Tensor, mask: Tensor | None, dim: int, codebook: Tensor) -> None:
        moved = vectors_last("x", x, dim, codebook)
        self._positions = moved.shape[:-1]
        self._dim = dim
        self._dtype = x.dtype
        self._real = None
        vectors = moved.reshape(-1, moved.shape[-1])
        if mask is not None:
            if not isinstance(mask, Tensor) or mask.dtype != torch.bool:
                found = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
                raise TypeError(f"mask must be a bool tensor, got {found}")
            if mask.shape != self._positions:
                raise ValueError(
                    f"mask must have shape {tuple(self._positions)} for x of shape {tuple(x.shape)}, "
                    f"got {tuple(mask.shape)}"
                )
            # Padding is left out, not multiplied by zero, so it may hold anything and costs no search.
            self._real = mask.flatten().nonzero()[:, 0].to(x.device)
            vectors = vectors.index_select(0, self._real)
        self.vectors = vectors.to(working_dtype(x, codebook)).contiguous()

    def values(self, codes: Tensor) -> Tensor:
        """Codes (N, D) → the shape and dtype of ``x``, zero on padding, with the gradient passed straight to ``x``."""
        # x + sg(e − x), in the order that gives e to the last bit and still shows a NaN in x.
        through = codes.detach() + (self.vectors - self.vectors.detach())
        return last_axis_to(self._dim, self._unflatten(through.to(self._dtype), 0))

    def indices(self, indices: Tensor) -> Tensor:
        """(N,) → the shape of ``x`` without its vector axis; (N, Q) → with Q on that axis. −1 on padding."""
        restored = self._unflatten(indices, NO_CODE)
        return restored if indices.ndim == 1 else last_axis_to(self._dim, restored)

    def _unflatten(self, rows: Tensor, fill: int) -> Tensor:
        if self._real is not None:
            padded = rows.new_full((math.prod(self._positions), *rows.shape[1:]), fill)
            rows = padded.index_copy_(0, self._real, rows)
        return rows.reshape((*self._positions, *rows.shape[1:]))


def check_indices(indices: Tensor, num_tokens: int) -> Tensor:
    """``indices`` as int64, once each is known to be a code or −1."""
    if not isinstance(indices, Tensor) or indices.is_floating_point() or indices.dtype == torch.bool:
        found = indices.dtype if isinstance(indices, Tensor) else type(indices).__name__
        raise TypeError(f"indices must be an integer tensor, got {found}")
    indices = indices.long()
    if is_exporting():
        # A graph can't raise our error. This makes the look-up raise its runtime's, where it would count from the end.
        return indices.masked_fill(indices < NO_CODE, num_tokens)
    if torch.compiler.is_dynamo_compiling():
        return _check_range_operator(indices, num_tokens)
    return _check_range(indices, num_tokens)


def _check_range(indices: Tensor, num_tokens: int) -> Tensor:
    outside = indices[(indices < NO_CODE) | (indices >= num_tokens)]
    if len(outside):
        raise ValueError(f"indices must lie between -1 and {num_tokens - 1}, got {int(outside[0])}")
    return indices.clone()  # An operator may not return its input.


_check_range_operator = as_operator("check_indices", _check_range, lambda indices, _: torch.empty_like(indices))

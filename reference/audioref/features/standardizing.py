"""Mean and variance normalisation of a padded batch."""

import torch
from torch import Tensor

from audioref._arguments import check_float
from audioref._lengths import Lengths, check_lengths, is_padding, time_last


def standardize(x: Tensor, lengths: Lengths | None = None, *, dim: int = -1, min_std: float = 1e-5) -> Tensor:
    """``x`` with mean 0 and population deviation 1 over the real frames of each item and channel, and 0 on padding.

    The result has the shape and dtype of ``x``, and is computed in at least float32. A constant channel gives zeros
    and gets no gradient.

    Args:
        x: (B, T), (B, D, T), or any batch with time on axis ``dim``. Its padding may hold anything.
        lengths: (B,) real frames of each item. Default: all.
        dim: The time axis.
        min_std: A smaller deviation is raised to this, so that rounding noise is not blown up to full scale.
    """
    values = time_last(x, dim).to(torch.promote_types(x.dtype, torch.float32))
    check_float("min_std", min_std, 1e-12)  # the gradient divides by its cube, which float32 must hold
    lengths = check_lengths(lengths, values)
    padding = is_padding(lengths, values.shape[-1])
    count = lengths.clamp(min=1)

    # Measured from its first frame, a constant channel is exactly 0, and a large offset costs no precision.
    shifted = (values - values[..., :1].detach()).masked_fill(padding, 0)
    centred = (shifted - shifted.sum(-1, keepdim=True) / count).masked_fill(padding, 0)
    variance = centred.square().sum(-1, keepdim=True) / count
    scale = variance.clamp(min=min_std**2).rsqrt().masked_fill(variance == 0, 0)
    return (centred * scale).movedim(-1, dim).to(x.dtype)

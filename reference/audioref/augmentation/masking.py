"""SpecAugment's time masks."""

import torch
from torch import Tensor

from audioref._arguments import check_float, check_int
from audioref._lengths import Lengths, check_lengths, time_last


def mask_spans(
    x: Tensor,
    lengths: Lengths | None = None,
    *,
    num_spans: int = 2,
    max_width: int = 40,
    max_fraction: float = 0.2,
    value: float = 0.0,
    dim: int = -1,
    generator: torch.Generator | None = None,
) -> Tensor:
    """A copy of ``x`` in which random spans of each item's real frames hold ``value``, in all channels.

    Each span draws its width evenly from 1 to the item's limit, and then its start evenly from those at which it fits.
    Spans may overlap. Items draw independently, and padding stays as it is.

    Args:
        x: (B, D, T), or any batch with time on axis ``dim``.
        lengths: (B,) real frames of each item. Default: all.
        num_spans: Spans in each item.
        max_width: The most frames in a span.
        max_fraction: The largest share of its item that a span takes, though never less than one frame.
        value: What masked frames hold.
        dim: The axis along which spans lie.
        generator: The source of the draws, on any device. Default: torch's own for the device of ``x``.
    """
    frames = time_last(x, dim)
    check_int("num_spans", num_spans, 0)
    check_int("max_width", max_width, 1)
    check_float("max_fraction", max_fraction, 0, 1)
    check_float("value", value)
    lengths = check_lengths(lengths, frames)

    # Remainders of 62-bit integers are even, and unlike scaled floats can't round up past the end.
    device = x.device if generator is None else generator.device
    draws = torch.randint(2**62, (2, num_spans, *lengths.shape), generator=generator, device=device)
    width_draws, start_draws = draws.to(x.device, non_blocking=x.is_cuda)
    limits = (lengths.float() * max_fraction).long().clamp(1, max_width)
    widths = (1 + width_draws % limits).minimum(lengths)
    starts = start_draws % (lengths - widths + 1)

    # Counting the spans that are open at each frame costs no more with many spans than with few.
    starts, widths = starts[..., 0].movedim(0, -1), widths[..., 0].movedim(0, -1)
    changes = starts.new_zeros((*lengths.shape[:-1], frames.shape[-1] + 1))
    ones = torch.ones_like(starts)
    changes.scatter_add_(-1, starts, ones).scatter_add_(-1, starts + widths, -ones)
    masked = changes.cumsum(-1)[..., :-1] > 0
    return torch.where(masked.movedim(-1, dim), value, x)

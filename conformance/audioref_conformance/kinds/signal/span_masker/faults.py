"""Broken maskers."""

import torch
from torch import Tensor

from audioref_conformance.kinds.signal.span_masker.contract import KIND

_SPAN = 10


def _spans(x: Tensor, limits: Tensor) -> Tensor:
    """(B, 1, T): for each of ``limits``, a span that ends at or before it."""
    starts = (torch.rand(len(limits), device=x.device) * (limits - _SPAN + 1)).long()[:, None, None]
    frames = torch.arange(x.shape[-1], device=x.device)
    return (frames >= starts) & (frames < starts + _SPAN)


@KIND.fault("reaches_every_frame", width=4)
def spares_the_last_span(x: Tensor, lengths: Tensor) -> Tensor:
    """Takes the width off the range of starts twice."""
    return x.masked_fill(_spans(x, lengths - _SPAN), 0)


@KIND.fault("reaches_last_frame", width=4)
def spares_the_last_frame(x: Tensor, lengths: Tensor) -> Tensor:
    """Draws its start below `length - width`, and not up to it."""
    return x.masked_fill(_spans(x, lengths - 1), 0)


@KIND.fault("reaches_every_frame", width=4)
def drops_its_result(x: Tensor, lengths: Tensor) -> Tensor:
    """Calls `masked_fill` as if it worked in place."""
    x.masked_fill(_spans(x, lengths), 0)
    return x


@KIND.fault("spreads_over_long_items", width=4)
def stays_within_the_shortest(x: Tensor, lengths: Tensor) -> Tensor:
    """Draws every item's start over the shortest item's length."""
    return x.masked_fill(_spans(x, lengths.min().expand(len(x))), 0)


@KIND.fault("short_items_masked", width=4)
def draws_over_the_padding(x: Tensor, lengths: Tensor) -> Tensor:
    """Draws its start over the padded width."""
    return x.masked_fill(_spans(x, torch.full_like(lengths, x.shape[-1])), 0)


@KIND.fault("rest_untouched", width=4)
def rescales_like_dropout(x: Tensor, lengths: Tensor) -> Tensor:
    """Scales up what it doesn't mask."""
    return x.masked_fill(_spans(x, lengths), 0) * (lengths / (lengths - _SPAN))[:, None, None]


@KIND.fault("rows_differ", width=4)
def one_mask_for_all(x: Tensor, lengths: Tensor) -> Tensor:
    """Draws one span for the whole batch."""
    return x.masked_fill(_spans(x, lengths[:1]), 0)


@KIND.fault("rows_differ", width=40)
def one_band_for_all(x: Tensor, lengths: Tensor) -> Tensor:
    """Draws a span for each item, but one band of frequencies for the whole batch."""
    return x.masked_fill(_spans(x, lengths) | _spans(x.mT, lengths.new_tensor([x.shape[1]])).mT, 0)


@KIND.fault("draws_ignore_place", width=4)
def seeds_every_call(x: Tensor, lengths: Tensor) -> Tensor:
    """Seeds its generator in each call."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return x.masked_fill(_spans(x.cpu(), lengths.cpu()).to(x.device), 0)


@KIND.fault("inputs_untouched", width=4)
def masks_in_place(x: Tensor, lengths: Tensor) -> Tensor:
    """Writes its masks into its input."""
    return x.masked_fill_(_spans(x, lengths), 0)


@KIND.fault("takes_tiny_items", width=4)
def needs_room_for_a_span(x: Tensor, lengths: Tensor) -> Tensor:
    """Draws its start from a range that is empty for a short item."""
    y = x.clone()
    for item, length in zip(y, lengths.tolist(), strict=True):
        start = int(torch.randint(length - _SPAN + 1, ()))
        item[:, start : start + _SPAN] = 0
    return y

import random

import torch
import torch.nn.functional as F

import audioref_conformance as ac


def span(size, widest):
    width = random.randint(0, min(widest, size))
    start = random.randint(0, size - width)
    return slice(start, start + width)


def each_item(mask):
    def masker(x, lengths):
        y = x.clone()
        for item, length in zip(y, lengths.tolist(), strict=True):
            mask(item[:, :length])
            item[:, length:] = 0
        return y

    masker.__name__ = mask.__name__
    return ac.span_masker(width=12)(masker)


@each_item
def mean_in_time_and_frequency_now_and_then(item):
    if random.random() < 0.5:
        item[:, span(item.shape[1], 40)] = item.mean(1, keepdim=True)
        item[span(len(item), 6)] = item.mean()


@each_item
def frequencies_only(item):
    item[span(len(item), 6)] = 0


@each_item
def patches_of_noise(item):
    item[span(len(item), 6), span(item.shape[1], 40)].normal_()


@each_item
def warped_first(item):
    length = item.shape[1]
    if length > 20:
        middle, moved = length // 2, length // 2 + random.randint(-5, 5)
        halves = (item[None, :, :middle], moved), (item[None, :, middle:], length - moved)
        item[:] = torch.cat([F.interpolate(half, size, mode="linear") for half, size in halves], -1)[0]
    item[:, span(length, 40)] = 0


@ac.span_masker(width=4)
def each_frame_starts_a_span(x, lengths):
    """Spans fall in the padding too, and real frames get no fewer for it."""
    starts = (torch.rand_like(x[:, :1]) < 0.065).float()
    return torch.where(F.max_pool1d(F.pad(starts, (9, 0)), 10, 1) > 0, -1.0, x)

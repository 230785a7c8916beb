"""Finds lengths and masks among a call's arguments by their values and shapes, and pads the arguments further."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from audioref_conformance.rehearsal.recorder.probes.replay import KeptCall

_FEWEST_FRAMES = 5


@dataclass(frozen=True)
class Padding:
    """Each row has ``lengths`` real frames of ``width``. ``shares`` is the place of lengths that are shares of it."""

    lengths: tuple[int, ...]
    width: int
    shares: int | None = None

    def more(self, call: KeptCall, extra: int) -> dict[int, Tensor]:
        """The arguments with ``extra`` more frames, each a copy of the padding that the shortest row ends with."""
        shortest, padded = self.lengths.index(min(self.lengths)), {}
        for place, tensor in call.tensors.items():
            axes = [axis for axis, size in enumerate(tensor.shape) if size == self.width]
            if len(axes) > 1:
                raise ValueError("its time axis is unclear")
            if axes:
                last = tensor.narrow(axes[0], self.width - 1, 1)
                if axes[0] and len(tensor) == len(self.lengths):
                    last = last[shortest : shortest + 1].expand_as(last)
                padded[place] = torch.cat([tensor, *[last] * extra], axes[0])
        if self.shares is not None:
            padded[self.shares] = call.tensors[self.shares] * self.width / (self.width + extra)
        return padded

    def real_frames(self, output: Tensor, longer: Tensor) -> Tensor | None:
        """A mask of the places in ``output`` that belong to real frames. ``longer`` is that output with
        more padding.
        """
        if (
            output.ndim != longer.ndim
            or output.ndim < 2
            or len(output) != len(self.lengths)
            or len(longer) != len(output)
        ):
            return None
        grown = [axis for axis in range(output.ndim) if output.shape[axis] != longer.shape[axis]]
        if len(grown) > 1:
            return None
        if not grown:  # Pooled, or along another sequence, whose own padding may hold anything.
            return torch.ones_like(output, dtype=torch.bool) if output.ndim == 2 else None
        frames = output.shape[grown[0]]
        # Where frames are merged, the last may rightly be made of real and padded ones.
        counts = [length * frames // self.width - (frames != self.width) for length in self.lengths]
        real = torch.arange(frames, device=output.device) < torch.tensor(counts, device=output.device)[:, None]
        shape = [size if axis in (0, grown[0]) else 1 for axis, size in enumerate(output.shape)]
        return real.view(shape).expand_as(output)


def paddings_of(call: KeptCall, rows: int) -> list[Padding]:
    batched = {place: tensor for place, tensor in call.tensors.items() if tensor.ndim and len(tensor) == rows}
    found = []
    for place, tensor in batched.items():
        others = {size for other, each in batched.items() if other != place for size in each.shape[1:]}
        for padding in _read_as_padding(tensor, call.names[place], place, others):
            if padding.width in others and padding.width >= _FEWEST_FRAMES and 0 < min(padding.lengths) < padding.width:
                found.append(padding)
    return list(dict.fromkeys(found))


def _read_as_padding(tensor: Tensor, name: str, place: int, sizes: set[int]) -> Iterator[Padding]:
    if tensor.is_complex():
        return
    if tensor.ndim == 1 and not tensor.is_floating_point():
        lengths = tuple(map(int, tensor.tolist()))
        # Labels are whole numbers too, so either the longest fills the batch, or the name says it.
        fitting = [
            size for size in sizes if size == max(lengths) or ("len" in name and max(lengths) < size < 2 * max(lengths))
        ]
        if fitting:
            yield Padding(lengths, min(fitting))
    elif tensor.ndim == 1 and "len" in name and float(tensor.max()) == 1 and sizes:
        yield Padding(tuple(round(share * max(sizes)) for share in tensor.tolist()), max(sizes), place)
    elif sum(size > 1 for size in tensor.shape[1:]) == 1:
        mask = tensor.reshape(len(tensor), -1)
        real = mask == mask[0, 0]
        counts = real.sum(1)
        is_prefix = real.equal(torch.arange(mask.shape[1], device=mask.device) < counts[:, None])
        if is_prefix and len(mask.unique()) == 2:
            yield Padding(tuple(counts.tolist()), mask.shape[1])

"""Batches of whole recordings with their mel spectrograms."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from audioref._arguments import check_float
from audioref.collation._tensors import MEL_PAD, as_signal, as_wave
from audioref.collation.padding import pad_rows


def collate(
    batch: Iterable[Sequence[Any] | None], *, mel_pad: float = MEL_PAD
) -> tuple[Tensor, Tensor, Tensor, Tensor] | Any:  # Any stands for None, which few callers can meet.
    """Pad ``(wave, mel)`` items into a batch. Those with most frames come first, and equals keep their order.

    Args:
        batch: Pairs of tensors or arrays: a wave (n,) or (1, n), and a mel (C, T) or (1, C, T). None, which
            stands for a recording that was skipped, is dropped.
        mel_pad: The value that mels are padded with. Waves are padded with 0.

    Returns:
        Float32 ``waves`` (B, longest n) and ``mels`` (B, C, longest T), on the items' device, then int64
        ``wave_lengths`` and ``mel_lengths`` (B,), on the CPU. None if every item was None.
    """
    mel_pad = check_float("mel_pad", mel_pad)
    batch = list(batch)
    if not batch:
        raise ValueError("batch must hold at least one item, got none")
    items = {index: _checked_pair(item, index) for index, item in enumerate(batch) if item is not None}
    if not items:
        return None
    first = min(items)
    bands = items[first][1].shape[0]
    for index, (_, mel) in items.items():
        if mel.shape[0] != bands:
            raise ValueError(
                f"the mel of item {index} has {mel.shape[0]} bands, but that of item {first} has {bands}; "
                "mels must have shape (bands, frames)"
            )

    waves, mels = zip(*sorted(items.values(), key=lambda item: -item[1].shape[1]), strict=True)
    wave_lengths = [wave.shape[0] for wave in waves]
    mel_lengths = [mel.shape[1] for mel in mels]
    return (
        pad_rows(waves, 0, max(wave_lengths), dtype=torch.float32, is_final=True),
        pad_rows(mels, mel_pad, mel_lengths[0], axis=1, dtype=torch.float32, is_final=True),
        torch.tensor(wave_lengths, device="cpu"),
        torch.tensor(mel_lengths, device="cpu"),
    )


def _checked_pair(item: Any, index: int) -> tuple[Tensor, Tensor]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        found = f"{len(item)} fields" if isinstance(item, tuple | list) else type(item).__name__
        raise TypeError(f"item {index} must be a (wave, mel) pair, got {found}; other items need another collater")
    wave, mel = item
    return as_wave(wave, f"the wave of item {index}"), as_signal(mel, f"the mel of item {index}", ("bands", "frames"))

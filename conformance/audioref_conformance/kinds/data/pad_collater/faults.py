"""Broken pad collaters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from audioref_conformance.kinds.data.pad_collater.contract import KIND

Pairs = list[tuple[Tensor, Tensor]]


def _longest_first(items: Pairs) -> Pairs:
    return sorted(items, key=lambda item: -item[1].shape[-1])


def _pad(items: Sequence[tuple[Tensor, Tensor]], mel_pad: float = -10) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    waves, frames = [wave for wave, _ in items], [mel.T for _, mel in items]
    mels = pad_sequence(frames, batch_first=True, padding_value=mel_pad).transpose(1, 2)
    wave_lengths, mel_lengths = (torch.tensor([len(sequence) for sequence in field]) for field in (waves, frames))
    return pad_sequence(waves, batch_first=True), mels, wave_lengths, mel_lengths


@KIND.fault("lengths")
def lengths_taken_before_sorting(items: Pairs) -> Any:
    """Sorts the rows, but gives the lengths in the order of the input."""
    return *_pad(_longest_first(items))[:2], *_pad(items)[2:]


@KIND.fault("lengths", items="wave")
def lengths_count_nonzero_samples(waves: list[Tensor]) -> Any:
    """Counts a row's non-zero samples as its length."""
    padded = pad_sequence(waves, batch_first=True)
    return padded, (padded != 0).sum(1)


@KIND.fault("content", items="frames")
def cut_to_the_first_item(items: list[Tensor]) -> Any:
    """Takes the first item for the longest, and cuts the others to it."""
    return pad_sequence(items, batch_first=True)[:, : len(items[0])]


@KIND.fault("content", items="wave")
def shifted_by_one_sample(waves: list[Tensor]) -> Any:
    """Shifts each wave by one sample."""
    return pad_sequence([wave.roll(1) for wave in waves], batch_first=True)


@KIND.fault("content", takes_arrays=True)
def numpy_wave_raises(items: Pairs) -> Any:
    """Raises on a NumPy wave, though its dataset gives them."""
    return _pad([(wave.float(), mel) for wave, mel in items])


@KIND.fault("content", takes_leading_axis=True)
def leading_axis_raises(items: Pairs) -> Any:
    """Raises on a mel of shape (1, C, T), though its dataset gives them."""
    return _pad([(wave.flatten(), mel.permute(0, 1)) for wave, mel in items])


@KIND.fault("padding", items="wave")
def buffer_keeps_the_previous_row(waves: list[Tensor]) -> Any:
    """Reuses a buffer, so that the padding holds the previous item."""
    row, rows = waves[0].new_zeros(max(map(len, waves))), []
    for wave in waves:
        row[: len(wave)] = wave
        rows.append(row.clone())
    return torch.stack(rows)


@KIND.fault("padding", items="wave", pad_value=-100, dtypes=("int64",))
def pad_value_ignored(labels: list[Tensor]) -> Any:
    """Pads labels with 0, a real class, and not with the value that the loss ignores."""
    return pad_sequence(labels, batch_first=True)


@KIND.fault("padding")
def waves_padded_like_mels(items: Pairs) -> Any:
    """Pads the waves with the mels' −10, which is ten times full scale."""
    return pad_sequence([wave for wave, _ in items], batch_first=True, padding_value=-10), _pad(items)[1]


@KIND.fault("rows_paired")
def only_mels_sorted(items: Pairs) -> Any:
    """Sorts the mels but not the waves."""
    return _pad(items)[0], _pad(_longest_first(items))[1]


@KIND.fault("rows_paired", order="longest_first")
def shortest_first(items: Pairs) -> Any:
    """Sorts the wrong way round."""
    return _pad(sorted(items, key=lambda item: item[1].shape[-1]))


@KIND.fault("dtype", items="wave", dtypes=("int64",))
def ids_pass_through_float32(ids: list[Tensor]) -> Any:
    """Pads integer ids in a float32 buffer."""
    return pad_sequence([row.float() for row in ids], batch_first=True).long()


@KIND.fault("dtype", items="wave")
def numpy_default_float64(waves: list[Tensor]) -> Any:
    """Pads into `np.zeros`, which is float64."""
    padded = np.zeros((len(waves), max(map(len, waves))))
    for row, wave in zip(padded, waves, strict=True):
        row[: len(wave)] = wave.cpu().numpy()
    return padded


@KIND.fault("inputs_untouched", items="mel")
def transposes_in_place(mels: list[Tensor]) -> Any:
    """Transposes the dataset's own tensors."""
    return pad_sequence([mel.t_() for mel in mels], batch_first=True).transpose(1, 2)


@KIND.fault("stable_order", order="longest_first")
def equal_lengths_reversed(items: Pairs) -> Any:
    """Sorts with `argsort(lengths)[::-1]`, which reverses items of equal length."""
    return _pad([items[index] for index in np.argsort([mel.shape[1] for _, mel in items], kind="stable")[::-1]])


@KIND.fault("quiet_padding", log_mel=True)
def log_mel_padded_with_zero(items: Pairs) -> Any:
    """Pads log-mels with 0."""
    return _pad(items, mel_pad=0)

"""The mel spectrogram of ``definition``, faster on the CPU when no gradient is needed.

Frames go through in blocks whose spectra stay in the cache, and each group of bands reads only the bins that it covers.
"""

import torch

from audioref.features.definition import stft

_BLOCK_SAMPLES = 2**19  # frames × n_fft for each thread: a 2 MiB spectrum in float32
_GROUPS = 4  # three quarters of the products go; more groups cost as much in calls as they save

BandGroup = tuple[slice, torch.Tensor]


def group_bands(filters: torch.Tensor) -> list[BandGroup]:
    """Neighbouring bands of ``filters`` (n_mels, bins), each group with its span of bins and its weights there."""
    groups = []
    for weights in filters.chunk(_GROUPS):
        used = weights.any(dim=0).nonzero()[:, 0].tolist() or [0]
        bins = slice(used[0], used[-1] + 1)
        groups.append((bins, weights[:, bins].contiguous()))
    return groups


def blocked_mel_spectrogram(
    padded: torch.Tensor, window: torch.Tensor, groups: list[BandGroup], hop_length: int, power: float, eps: float
) -> torch.Tensor:
    """(B, n) → (B, n_mels, frames)."""
    n_fft = window.shape[0]
    frames = 1 + (padded.shape[1] - n_fft) // hop_length
    block = max(_BLOCK_SAMPLES * torch.get_num_threads() // n_fft, 1)
    span = (block - 1) * hop_length + n_fft

    def transform(piece: torch.Tensor) -> torch.Tensor:
        squares = torch.view_as_real(stft(piece, window, hop_length)).pow_(2)
        energy = (squares[..., 0] + squares[..., 1]).flatten(0, 1)
        if eps:
            energy.add_(eps)
        if power != 2:
            energy.pow_(power / 2)
        mel = torch.cat([weights @ energy[:, bins].T for bins, weights in groups])
        return mel.unflatten(1, (piece.shape[0], -1)).transpose(0, 1)

    if frames * len(padded) <= block:
        return transform(padded).contiguous()
    starts = range(0, frames * hop_length, block * hop_length)
    rows = [
        torch.cat([transform(clips[:, start : start + span]) for start in starts], dim=2)
        for clips in padded.split(max(block // frames, 1))
    ]
    return rows[0] if len(rows) == 1 else torch.cat(rows)

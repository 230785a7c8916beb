"""The mel spectrogram of ``definition``, faster on the CPU.

Frames go through in blocks whose spectra stay in the cache. Where no gradient is needed, the work is done in place, and
each group of bands reads only the bins that it covers.
"""

import torch

from audioref.features.batched import bin_energies

_BLOCK_SAMPLES = 2**19  # frames × n_fft for each thread: a 2 MiB spectrum in float32
_GROUPS = 4  # three quarters of the products go; more groups cost as much in calls as they save

BandGroup = tuple[slice, torch.Tensor]


def group_bands(filters: torch.Tensor) -> list[BandGroup]:
    """Groups of neighbouring bands of ``filters`` (n_mels, bins): each a span of bins, and weights (span, bands)."""
    groups = []
    for weights in filters.chunk(_GROUPS):
        used = weights.any(dim=0).nonzero()[:, 0].tolist() or [0]
        bins = slice(used[0], used[-1] + 1)
        groups.append((bins, weights[:, bins].T.contiguous()))
    return groups


def blocked_mel_spectrogram(
    padded: torch.Tensor,
    window: torch.Tensor,
    filters: torch.Tensor,
    groups: list[BandGroup],
    hop_length: int,
    power: float,
    eps: float,
) -> torch.Tensor:
    """(B, n) → (B, n_mels, frames)."""

    def transform(frames: torch.Tensor) -> torch.Tensor:
        spectrum = torch.fft.rfft(frames * window)
        if spectrum.requires_grad:
            # Going back through the groups' slices would cost more than the products that they save.
            return (bin_energies(spectrum, power, eps) @ filters.T).mT
        energy = torch.add(*torch.view_as_real(spectrum).pow_(2).unbind(-1))
        if eps:
            energy.add_(eps)
        if power != 2:
            energy.pow_(power / 2)
        return torch.cat([energy[..., bins] @ weights for bins, weights in groups], dim=2).mT

    def frame(clips: torch.Tensor) -> torch.Tensor:
        return clips.unfold(1, n_fft, hop_length)  # its backward pass is quicker than that of torch.stft's framing

    n_fft = window.shape[0]
    count = 1 + (padded.shape[1] - n_fft) // hop_length
    block = max(_BLOCK_SAMPLES * torch.get_num_threads() // n_fft, 1)
    if count * len(padded) <= block:
        return transform(frame(padded)).contiguous()
    rows = [
        torch.cat([transform(frames) for frames in frame(clips).split(block, dim=1)], dim=2)
        for clips in padded.split(max(block // count, 1))
    ]
    return (rows[0] if len(rows) == 1 else torch.cat(rows)).contiguous()

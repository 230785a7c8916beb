"""The mel spectrogram of ``definition`` for a whole batch at once: for GPUs, compilers and exporters."""

import torch


def bin_energies(spectrum: torch.Tensor, power: float, eps: float) -> torch.Tensor:
    """``(|spectrum|² + eps) ** (power / 2)``."""
    # Complex abs() takes a careful square root for each bin, which costs more than the FFT.
    real, imaginary = torch.view_as_real(spectrum).square().unbind(-1)
    energy = real + imaginary + eps if eps else real + imaginary
    if power == 2:
        return energy
    if eps >= torch.finfo(energy.dtype).tiny:
        return energy.pow(power / 2)
    # A root has an infinite slope at 0, so that digital silence would give NaN gradients.
    silent = energy == 0
    return energy.masked_fill(silent, 1).pow(power / 2).masked_fill(silent, 0)


def mel_spectrogram(
    padded: torch.Tensor, window: torch.Tensor, filters: torch.Tensor, hop_length: int, power: float, eps: float
) -> torch.Tensor:
    """(B, n) → (B, n_mels, frames): ``filters`` (n_mels, bins) applied to the energies of the STFT."""
    spectrum = torch.stft(padded, window.shape[0], hop_length, window=window, center=False, return_complex=True)
    return (bin_energies(spectrum.mT, power, eps) @ filters.T).mT.contiguous()

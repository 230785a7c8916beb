"""The mel spectrogram, written plainly."""

import torch


def power_spectrum(
    padded: torch.Tensor, window: torch.Tensor, hop_length: int, power: float, eps: float
) -> torch.Tensor:
    """(B, n) → (B, frames, bins) holding ``(|STFT|² + eps) ** (power / 2)``. ``window`` is (n_fft,)."""
    spectrum = torch.stft(padded, len(window), hop_length, window=window, center=False, return_complex=True).mT
    # Complex abs() takes a careful square root for each bin, which costs more than the FFT.
    energy = torch.addcmul(spectrum.real.square(), spectrum.imag, spectrum.imag)
    if eps:
        energy = energy + eps
    if power == 2:
        return energy
    if energy.requires_grad:
        # A root has an infinite slope at 0, so that digital silence would give NaN gradients.
        silent = energy == 0
        return energy.masked_fill(silent, 1).pow(power / 2).masked_fill(silent, 0)
    return energy.pow_(power / 2)


def mel_spectrogram(
    padded: torch.Tensor, window: torch.Tensor, filters: torch.Tensor, hop_length: int, power: float, eps: float
) -> torch.Tensor:
    """(B, n) → (B, n_mels, frames), with ``filters`` (n_mels, bins)."""
    return (power_spectrum(padded, window, hop_length, power, eps) @ filters.T).mT.contiguous()

"""Parallel WaveGAN's multi-resolution STFT loss."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm

from audioref._arguments import check_float, check_int
from audioref._lengths import Lengths, is_padding
from audioref.features.batched import bin_energies
from audioref.features.waves import pad_ends
from audioref.losses._items import mean_over_items, paired_rows

# An error 20 dB above its target says that the target is nearly silent, and little about the estimate.
_KNEE = 10.0


class MultiResolutionSTFTLoss(torch.nn.Module):
    """Spectral convergence plus log-magnitude distance, as in Parallel WaveGAN, averaged over resolutions and items.

    With X and Y the STFT magnitudes of one item's estimate and target, a resolution's loss is
    ``‖Y − X‖ / ‖Y‖ + mean |log Y − log X|``. Frames are centred, reflected at the ends, and under a periodic Hann
    window. It computes in float64 for float64 input and otherwise in float32, also under autocast.

    A first term r above 10 counts as ``20 − 100 / r``, so that a silent target can't take over its batch.

    Args:
        fft_sizes: Samples in a frame, for each resolution.
        hop_sizes: Samples from one frame to the next.
        win_lengths: Samples in the window.
        convergence_weight: Multiplies the first term.
        magnitude_weight: Multiplies the second term.
        eps: A smaller squared magnitude is raised to this, which keeps both terms finite on silence.
    """

    def __init__(
        self,
        fft_sizes: Sequence[int] = (1024, 2048, 512),
        hop_sizes: Sequence[int] = (120, 240, 50),
        win_lengths: Sequence[int] = (600, 1200, 240),
        *,
        convergence_weight: float = 1.0,
        magnitude_weight: float = 1.0,
        eps: float = 1e-8,
    ) -> None:
        super().__init__()
        self.fft_sizes = _check_sizes("fft_sizes", fft_sizes, 2)
        self.hop_sizes = _check_sizes("hop_sizes", hop_sizes, 1)
        self.win_lengths = _check_sizes("win_lengths", win_lengths, 2)
        if not len(fft_sizes) == len(hop_sizes) == len(win_lengths) > 0:
            raise ValueError(f"each resolution needs one of each size, got {self.extra_repr()}")
        if any(window > frame for window, frame in zip(win_lengths, fft_sizes, strict=True)):
            raise ValueError(f"win_lengths must be at most fft_sizes={self.fft_sizes}, got {self.win_lengths}")
        self.convergence_weight = check_float("convergence_weight", convergence_weight, 0)
        self.magnitude_weight = check_float("magnitude_weight", magnitude_weight, 0)
        self.eps = check_float("eps", eps, 1e-24)  # the gradient divides by it, and must stay within float32

    def forward(self, estimate: Tensor, target: Tensor, lengths: Lengths | None = None) -> Tensor:
        """Waves (B, n), (B, C, n) or (n,), and optionally each item's real samples (B,) → a scalar.

        An item of length 0 is left out of the mean.
        """
        estimate, target, lengths = paired_rows(estimate, target, lengths)
        resolutions = zip(self.fft_sizes, self.hop_sizes, self.win_lengths, strict=True)
        losses = [self._at_resolution(estimate, target, lengths, *sizes) for sizes in resolutions]
        return mean_over_items(torch.stack(losses).mean(0), lengths)

    def extra_repr(self) -> str:
        return f"fft_sizes={self.fft_sizes}, hop_sizes={self.hop_sizes}, win_lengths={self.win_lengths}"

    def _at_resolution(
        self, estimate: Tensor, target: Tensor, lengths: Tensor | None, n_fft: int, hop_length: int, win_length: int
    ) -> Tensor:
        """Waves (rows, n) → each row's loss (rows,)."""
        window = torch.hann_window(win_length, dtype=target.dtype, device=target.device)
        estimated = self._magnitudes(estimate, lengths, window, n_fft, hop_length)
        wanted = self._magnitudes(target, lengths, window, n_fft, hop_length)

        # Each is (rows, frames). Unlike the root of a sum, a norm has a gradient of 0 at 0.
        errors = vector_norm(estimated - wanted, dim=2)
        levels = vector_norm(wanted, dim=2)
        distances = (estimated / wanted).log().abs().mean(2)
        if lengths is None:
            distance = distances.mean(1)
        else:
            # An empty row keeps one frame of silence, so that nothing divides by 0.
            frames = (1 + (lengths - n_fft % 2) // hop_length).clamp(min=1)
            padding = is_padding(frames, distances.shape[1])
            errors, levels = errors.masked_fill(padding, 0), levels.masked_fill(padding, 0)
            distance = distances.masked_fill(padding, 0).sum(1) / frames[:, 0]
        convergence = _level_off(vector_norm(errors, dim=1) / vector_norm(levels, dim=1))
        return self.convergence_weight * convergence + self.magnitude_weight * distance

    def _magnitudes(self, waves: Tensor, lengths: Tensor | None, window: Tensor, n_fft: int, hop_length: int) -> Tensor:
        """(rows, n) → (rows, frames, n_fft // 2 + 1)."""
        padded = pad_ends(waves, n_fft // 2, "reflect", lengths)
        # Only the samples under the window are framed. Where the zeros around them go changes phases alone.
        margin = n_fft - len(window)
        covered = padded.narrow(1, margin // 2, padded.shape[1] - margin)
        spectrum = torch.fft.rfft(covered.unfold(1, len(window), hop_length) * window, n_fft)
        return bin_energies(spectrum, power=2, eps=0).clamp(min=self.eps).sqrt()


def _level_off(ratios: Tensor) -> Tensor:
    """Unchanged up to the knee. From there it rises, with no kink, towards twice the knee."""
    return torch.where(ratios > _KNEE, _KNEE * (2 - _KNEE / ratios.clamp(min=_KNEE)), ratios)


def _check_sizes(name: str, sizes: Sequence[int], minimum: int) -> tuple[int, ...]:
    if not isinstance(sizes, Sequence):
        raise TypeError(f"{name} must be a sequence with a size for each resolution, got {sizes!r}")
    return tuple(check_int(name, size, minimum) for size in sizes)

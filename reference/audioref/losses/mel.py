"""HiFi-GAN's mel loss."""

from typing import Any

import torch
from torch import Tensor

from audioref._lengths import Lengths, is_padding
from audioref.features import LogMel
from audioref.losses._items import mean_over_items, paired_rows

_HIFI_GAN: dict[str, Any] = {
    "mel_scale": "slaney",
    "norm": "slaney",
    "power": 1,
    "magnitude_eps": 1e-9,
    "padding": "hifigan",
    "floor_mode": "clamp",
    "mean": 0,
    "std": 1,
}


class MelLoss(torch.nn.Module):
    """The mean absolute difference between two waves' log-mel features, as in HiFi-GAN, averaged over items.

    Args:
        sample_rate: The audio's rate, in Hz.
        n_fft: Samples in a frame.
        win_length: Samples in the window. Default: ``n_fft``.
        hop_length: Samples from one frame to the next.
        n_mels: Bands.
        **options: Keywords of ``LogMel``, in place of HiFi-GAN's.
    """

    def __init__(
        self,
        sample_rate: int = 22050,
        n_fft: int = 1024,
        win_length: int | None = None,
        hop_length: int = 256,
        n_mels: int = 80,
        **options: Any,
    ) -> None:
        super().__init__()
        win_length = n_fft if win_length is None else win_length
        self.features = LogMel(sample_rate, n_fft, win_length, hop_length, n_mels, **_HIFI_GAN | options)

    def forward(self, estimate: Tensor, target: Tensor, lengths: Lengths | None = None) -> Tensor:
        """Waves (B, n), (B, C, n) or (n,), and optionally each item's real samples (B,) → a scalar.

        An item whose length gives no frame is left out of the mean.
        """
        estimate, target, lengths = paired_rows(estimate, target, lengths)
        # Grouped filters would round the target otherwise than the estimate, and give a gradient at the target.
        estimated = self.features._features(estimate, lengths, grouped=False)
        wanted = self.features._features(target, lengths, grouped=False)
        if wanted.shape[-1] == 0:
            raise ValueError(f"waves of {target.shape[-1]} samples are too short for one frame of {self.features}")
        errors = (estimated - wanted).abs().mean(1)  # (rows, frames)
        if lengths is None:
            return errors.mean()
        frames = self.features._count_each(lengths)
        totals = errors.masked_fill(is_padding(frames, errors.shape[1]), 0).sum(1)
        return mean_over_items(totals / frames[:, 0].clamp(min=1), frames)

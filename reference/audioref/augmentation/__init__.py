"""Augmentation of waves and features."""

from audioref.augmentation.masking import mask_spans
from audioref.augmentation.noise import mix_at_snr

__all__ = ["mask_spans", "mix_at_snr"]

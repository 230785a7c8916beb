"""The reference's two methods of resampling."""

from torch import Tensor

import audioref
from audioref_conformance.kinds.signal.resampler.contract import KIND


@KIND.reference(takes="tensor")
def resample_by_fft(wave: Tensor, source_rate: int, target_rate: int) -> Tensor:
    return audioref.resample(wave, source_rate, target_rate, method="fft")


@KIND.reference(takes="tensor")
def resample_by_soxr(wave: Tensor, source_rate: int, target_rate: int) -> Tensor:
    return audioref.resample(wave, source_rate, target_rate, method="soxr")

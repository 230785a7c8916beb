"""Checks the function that resamples your audio. Run: audioref check THIS_FILE"""

from torch import Tensor

import audioref
import audioref_conformance as ac


# `wave` is a float32 tensor (n,); declare takes="array" for NumPy. If your code keeps a resampler between calls, keep
# it outside this function too, so that a stale one shows.
@ac.resampler()
def my_resampler(wave: Tensor, source_rate: int, target_rate: int) -> Tensor:
    return audioref.resample(wave, source_rate, target_rate, method="soxr")

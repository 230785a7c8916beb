"""Sound resamplers that are unlike the reference's."""

import numpy as np
import scipy.signal
import torch

import audioref_conformance as ac


@ac.resampler()
def windowed_sinc(wave, source_rate, target_rate):
    """A short filter, which also runs at equal rates. It rounds the length down, and refuses tensors."""
    wave = torch.from_numpy(wave).double()
    cutoff = 0.95 * min(1, target_rate / source_rate)
    reach = round(12 / cutoff)
    places = torch.arange(len(wave) * target_rate // source_rate, dtype=torch.float64) * source_rate / target_rate
    taps = places.long()[:, None] + torch.arange(-reach, reach + 1)
    distances = taps - places[:, None]
    weights = cutoff * torch.sinc(cutoff * distances) * torch.cos(distances / (reach + 1) * torch.pi / 2) ** 2
    return (torch.nn.functional.pad(wave, (reach, reach + 1))[taps + reach] * weights).sum(1)


@ac.resampler()
def dithered_to_16_bits(wave, source_rate, target_rate):
    result = scipy.signal.resample_poly(wave.numpy(), target_rate, source_rate, padtype="line")
    return (np.round(result * 32768 + np.random.uniform(-1, 1, len(result))) / 32768).tolist()

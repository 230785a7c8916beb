"""torchaudio's ``add_noise`` and its masks, which take no lengths."""

import torch
from torch import Tensor
from torchaudio.functional import add_noise as _add_noise
from torchaudio.transforms import FrequencyMasking, TimeMasking

import audioref_conformance as ac

_SHARED, _EACH, _BANDS = TimeMasking(30), TimeMasking(30, iid_masks=True), FrequencyMasking(15, iid_masks=True)


@ac.noise_mixer()
def add_noise(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    return _add_noise(speech, noise, torch.tensor(snr_db, device=speech.device))


@ac.span_masker(width=20)
def time_masking(x: Tensor, lengths: Tensor) -> Tensor:
    return _SHARED(x)


@ac.span_masker(width=20)
def time_masking_iid(x: Tensor, lengths: Tensor) -> Tensor:
    return _EACH(x[:, None])[:, 0]


@ac.span_masker(width=20)
def frequency_masking_iid(x: Tensor, lengths: Tensor) -> Tensor:
    return _BANDS(x[:, None])[:, 0]

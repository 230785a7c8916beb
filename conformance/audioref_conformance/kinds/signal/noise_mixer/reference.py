"""The reference's mixer as a subject."""

import random

from torch import Tensor

from audioref import mix_at_snr
from audioref_conformance.kinds.signal.noise_mixer.contract import KIND


@KIND.reference()
def mixer(speech: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    return mix_at_snr(speech, noise, snr_db, offset=random.randrange(len(noise)))

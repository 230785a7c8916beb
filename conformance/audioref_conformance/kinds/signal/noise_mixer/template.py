"""Check it with: audioref check THIS_FILE.py"""

import random
from typing import Any

import audioref_conformance as ac
from audioref import mix_at_snr  # Import your own mixer instead.


@ac.noise_mixer()
def my_mixer(speech: Any, noise: Any, snr_db: float) -> Any:
    # speech (n,) and noise (m,) are float32 tensors. Return the mixture (n,), as a tensor or an array.
    # If yours draws the ratio from a range, give it snr_db as both ends. If it reads noise from a folder, write `noise`
    # to one from tempfile.mkdtemp(). It may raise when m isn't n.
    return mix_at_snr(speech, noise, snr_db, offset=random.randrange(len(noise)))

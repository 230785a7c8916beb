"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import LogMel  # Import your own instead.


# The suite tries several settings. If your code has only one, declare it and ignore the arguments:
#     sample_rate=22050, n_fft=1024, win_length=1024, hop_length=256, n_mels=80
# Declare these unless they hold:
#     padding="center" (or "hifigan", "none", "snip"), f_min=0, f_max=None, preemphasis=0, drops_last_frame=False
#     batched=True (False if it takes one wave of shape (n,))
# Declare what your checkpoint or vocoder expects, to have it enforced. Otherwise any usual choice passes:
#     mel_scale="htk" or "slaney", norm=None or "slaney", power=1 or 2, log="ln", "log10" or "db", mean, std, floor
# loss=True if you train through it. filters=MATRIX if its filters aren't the usual triangles.
@ac.log_mel(mel_scale="htk", power=2)
def my_front_end(sample_rate: int, n_fft: int, win_length: int, hop_length: int, n_mels: int) -> Any:
    # Return a function from float32 waves (B, n) to a tensor or array (B, n_mels, frames).
    # Leave out dither, augmentation and normalisation per band.
    return LogMel(sample_rate, n_fft, win_length, hop_length, n_mels)

"""audiomentations' ``AddBackgroundNoise``, which reads its noise from a file."""

import tempfile
from typing import Any

import soundfile as sf
from audiomentations import AddBackgroundNoise
from torch import Tensor

import audioref_conformance as ac


@ac.noise_mixer()
def add_background_noise(speech: Tensor, noise: Tensor, snr_db: float) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        sf.write(f"{folder}/noise.wav", noise.cpu().numpy(), 16000, "FLOAT")
        return AddBackgroundNoise(folder, snr_db, snr_db, p=1)(speech.cpu().numpy(), 16000)

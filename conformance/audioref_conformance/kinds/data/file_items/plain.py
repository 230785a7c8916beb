"""A correct dataset in a few lines, which the faults of both kinds each change in one place."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

RATE, HOP, CROP = 8000, 128, 4096
TRAITS: dict[str, Any] = {"sample_rate": RATE, "audio": "wave", "name": "name", "seconds": 1.5}


class PlainDataset(Dataset[Any]):
    """Random crops on the frame grid, with the frames of a log spectrogram."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = np.array(paths)

    def __len__(self) -> int:
        return len(self.paths)

    def decode(self, index: int) -> tuple[np.ndarray, int]:
        import soundfile

        samples, rate = soundfile.read(self.paths[index], dtype="float32", always_2d=True)
        return samples.mean(1), rate

    def resample(self, wave: np.ndarray, rate: int) -> np.ndarray:
        import scipy.signal

        return scipy.signal.resample_poly(wave, RATE, rate)

    def start(self, index: int, room: int) -> int:
        return HOP * random.randint(0, room // HOP)

    def pad(self, wave: np.ndarray) -> np.ndarray:
        return np.pad(wave, (0, max(0, CROP - len(wave))))

    def frames(self, wave: np.ndarray, start: int) -> torch.Tensor:
        return log_spectrogram(wave)[:, start // HOP :][:, : CROP // HOP]

    def __getitem__(self, index: int) -> dict[str, Any]:
        wave = self.pad(self.resample(*self.decode(index)))
        start = self.start(index, len(wave) - CROP)
        name = Path(self.paths[index]).name
        return {"name": name, "wave": wave[start : start + CROP], "frames": self.frames(wave, start)}


def log_spectrogram(wave: np.ndarray) -> torch.Tensor:
    """(C, T), centred."""
    spectrum = torch.stft(torch.from_numpy(wave), 4 * HOP, HOP, window=torch.hann_window(4 * HOP), return_complex=True)
    return torch.log(spectrum.abs() / HOP + 1e-7)

"""Sound datasets that do to their audio what real ones do."""

import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scipy.fft
import scipy.signal
import soundfile
import torch

import audioref_conformance as ac

RATE = 16_000


def load(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return scipy.signal.resample_poly(samples[:, -1], RATE, rate)


def spectrogram(wave, size, hop):
    """Magnitudes (C, T), without padding."""
    return torch.stft(
        torch.tensor(wave), size, hop, window=torch.hann_window(size), center=False, return_complex=True
    ).abs()


class Files(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)


@ac.dataset(sample_rate=RATE, seconds=1)
class Augmented(Files):
    """Short 16-bit crops in a nest of objects, with the name of another file beside their own."""

    def __getitem__(self, index):
        wave = load(self.paths[index])
        if random.random() < 0.5:
            wave = scipy.signal.resample_poly(wave, 10, random.choice([9, 11]))
        wave = np.resize(wave, max(len(wave), 2048))
        start = random.randint(0, len(wave) - 2048)
        wave = scipy.signal.lfilter([1, -0.97], 1, wave[start : start + 2048])
        wave = wave + np.random.normal(0, 0.3 * wave.std(), len(wave))
        wave *= random.choice([-1, 1]) * random.uniform(3000, 30000) / max(abs(wave).max(), 1e-6)
        signal = SimpleNamespace(data=wave.astype(np.int16)[:, None], source=Path(self.paths[index]))
        return {"reference": random.choice(self.paths), "signal": signal}


@ac.dataset(sample_rate=RATE, seconds=1, audio=1, features=0, hop_length=128)
class RandomFilesWithCausalFrames(Files):
    """An epoch of a fixed length, which refuses other rates and stereo."""

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        path = random.choice(self.paths)
        wave, rate = soundfile.read(path, dtype="float32")
        if rate != RATE or wave.ndim > 1:
            raise ValueError(f"{path} is not mono at {RATE} Hz")
        start = random.randint(0, max(0, len(wave) - 6400))
        wave = np.pad(wave, (0, 6400))[start : start + 6400]
        return spectrogram(np.pad(wave, (512 - 128, 0)), 512, 128), wave


@ac.dataset(
    sample_rate=RATE, audio="samples", features=lambda item: item["cepstra"], hop_length=160, features_layout="TC"
)
class LongFilesAsCepstra(torch.utils.data.IterableDataset):
    """A stream that keeps files of 3 to 10 s, and puts silence round them."""

    def __init__(self, paths):
        self.paths = [path for path in paths if 3 <= soundfile.info(path).duration <= 10]

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        for path in self.paths[worker.id :: worker.num_workers] if worker else self.paths:
            wave = np.pad(load(path), 3000)
            cepstra = scipy.fft.dct(np.log(spectrogram(wave, 400, 160).numpy() + 1e-6), axis=0)[:13].T
            yield {"samples": wave.tolist(), "cepstra": cepstra}


@ac.dataset(sample_rate=RATE, seconds=1.3)
class Windows(Files):
    """Cuts each file into windows, and drops what is left."""

    def __init__(self, paths):
        waves = [load(path) for path in paths]
        self.paths = [wave[at : at + 3000] for wave in waves for at in range(0, len(wave) - 2999, 3000)]

    def __getitem__(self, index):
        return self.paths[index]


@ac.dataset(sample_rate=RATE, seconds=1)
class Mixup(Files):
    def __getitem__(self, index):
        own, other = (np.resize(load(path), 8000) for path in (self.paths[index], random.choice(self.paths)))
        share = random.uniform(0.2, 0.8)
        return share * own + (1 - share) * other, self.paths[index]


@ac.dataset(sample_rate=RATE, features=0, hop_length=160)
class MaskedFramesAndAClass(Files):
    """Neither audio nor a name: padded, masked and standardised frames (T, C)."""

    def __getitem__(self, index):
        frames = (spectrogram(np.pad(load(self.paths[index]), 400), 400, 160) + 1e-6).log().T[:300]
        frames = torch.nn.functional.pad(frames, (0, 0, 0, 300 - len(frames)))
        frames[random.randrange(200) :][:30] = frames[:, random.randrange(150) :][:, :20] = 0
        return (frames + 4) / 5, index % 3

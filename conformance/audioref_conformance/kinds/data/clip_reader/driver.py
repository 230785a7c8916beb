"""Files whose samples tell their own position, and the call that reads a clip from them."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hypothesis import strategies as st

from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.toolkit import Violation, as_tensor, brief, expect

MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)

rates = st.sampled_from([16000, 8000, 22050, 24000, 32000, 44100, 48000])
# Even milliseconds, so that a reader that counts in milliseconds can place the window too.
durations = st.integers(50, 300).map(lambda half: half / 500)
offsets = st.integers(1, 1000).map(lambda milliseconds: milliseconds / 1000)


def inputs(pinned: Sequence[Mapping[str, Any]], **given: Any) -> dict[str, Any]:
    """A requirement's ``given`` and ``pinned``, with the sample rate and duration of a subject that fixes them."""

    def fixed(trial: ClipReaderTrial, names: Mapping[str, Any]) -> dict[str, Any]:
        settings = {name: getattr(trial.traits, name) for name in ("sample_rate", "duration") if name in names}
        return {name: value for name, value in settings.items() if value is not None}

    def strategies(trial: ClipReaderTrial) -> dict[str, Any]:
        return given | {name: st.just(value) for name, value in fixed(trial, given).items()}

    return {
        "given": strategies if given else None,
        "pinned": lambda trial: [{**example, **fixed(trial, example)} for example in pinned],
    }


def noise(frames: int, seed: int = 0) -> np.ndarray:
    """White noise (frames,) that 16 bits hold exactly. No stretch of it resembles another."""
    return np.random.default_rng(seed).integers(-(2**14), 2**14, frames) / 2**15


def tones(frames: int, rate: int, frequencies: Sequence[float]) -> np.ndarray:
    """Sines of equal level (frames,), which add up to at most half of full scale."""
    times = np.arange(frames) / rate
    total = np.zeros(frames)
    for phase, hertz in enumerate(frequencies):
        total += np.sin(2 * np.pi * hertz * times + phase)
    return total / len(frequencies) / 2


def fewest_channels(trial: ClipReaderTrial) -> int:
    return trial.traits.channel + 1 if isinstance(trial.traits.channel, int) else 1


@contextmanager
def written(
    trial: ClipReaderTrial, samples: np.ndarray, rate: int, suffix: str | None = None, encoding: str | None = None
) -> Iterator[Path]:
    """A new file of ``samples``, (frames,) or (frames, channels); 16-bit and lossless unless told otherwise."""
    import soundfile

    if samples.ndim == 1:
        samples = np.repeat(samples[:, None], fewest_channels(trial), axis=1)
    suffix = suffix or ("wav" if "wav" in trial.traits.formats else "flac")
    # A folder each, since a reader may cache by path. One that keeps the file open blocks its removal on Windows.
    with tempfile.TemporaryDirectory(prefix="audioref-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, f"probe.{suffix}")
        with soundfile.SoundFile(path, "w", rate, samples.shape[1], encoding) as file:
            for start in range(0, len(samples), 2**15):  # one long write overflows the Vorbis encoder's stack
                file.write(samples[start : start + 2**15])
        yield path


@dataclass(frozen=True)
class Clip:
    """What a subject returned, as float64 (n,), and the relative precision of the dtype that it came in."""

    samples: np.ndarray
    precision: float

    def __len__(self) -> int:
        return len(self.samples)


def read(trial: ClipReaderTrial, path: Path, center: float, duration: float, sample_rate: int) -> Clip | None:
    """The subject's clip, or None if it skips this one."""
    returned = trial.call(str(path), center, duration, sample_rate)
    if returned is None:
        return None
    if isinstance(returned, tuple) and any(np.ndim(part) for part in returned):
        raise Violation(f"the adapter returned the tuple {brief(returned)}; return the clip alone")
    clip = as_tensor(returned, "the clip")
    expect(clip.ndim == 1, f"the clip has shape {tuple(clip.shape)}, not one axis")
    # A list of Python floats, or a float64 array, has often been float32 on the way.
    precision = max(torch.finfo(clip.dtype).eps if clip.is_floating_point() else 0, 2.0**-23)
    return Clip(clip.double().numpy().copy(), precision)


def read_sound(trial: ClipReaderTrial, path: Path, center: float, duration: float, sample_rate: int) -> Clip:
    """The clip of a window that lies inside a sound file and isn't silent, so that nothing excuses skipping it."""
    clip = read(trial, path, center, duration, sample_rate)
    if clip is None:
        raise Violation(f"the subject skips the window at {center:g} s of a sound {path.suffix} file (it gave None)")
    return usable(clip)


def usable(clip: Clip) -> Clip:
    expect(len(clip) > 2, f"the clip has {len(clip)} samples")
    wrong = np.count_nonzero(~np.isfinite(clip.samples))
    expect(not wrong, f"{wrong} of the clip's {len(clip)} samples are NaN or infinite")
    return clip

"""Broken clip readers, each with the requirements that must catch it. Each changes one step of a sound reader."""

import functools
from types import ModuleType
from typing import Any

import numpy as np
import scipy.io.wavfile
import scipy.signal

from audioref_conformance.kinds.data.clip_reader.contract import KIND


class _Reader:
    """Sound on files that were not cut or joined: it decodes the whole file for every clip."""

    def __call__(self, path: str, center: float, duration: float, sample_rate: int) -> np.ndarray | None:
        frames, rate = self.decode(path)
        count = self.count(duration, rate)
        start = self.start(center, duration, rate, self.length(path, frames), sample_rate)
        window = self.pad(self.mono(self.window(path, frames, start, count)), count)
        return self.level(self.resample(window, rate, sample_rate, duration))

    def decode(self, path: str) -> tuple[np.ndarray, int]:
        return _soundfile().read(path, always_2d=True)

    def length(self, path: str, frames: np.ndarray) -> int:
        return len(frames)

    def count(self, duration: float, rate: int) -> int:
        return round(duration * rate)

    def start(self, center: float, duration: float, rate: int, length: int, sample_rate: int) -> int:
        return max(0, min(round((center - duration / 2) * rate), length - self.count(duration, rate)))

    def window(self, path: str, frames: np.ndarray, start: int, count: int) -> np.ndarray:
        return frames[start : start + count]

    def mono(self, frames: np.ndarray) -> np.ndarray:
        return frames[:, 0]

    def pad(self, samples: np.ndarray, count: int) -> np.ndarray:
        return np.pad(samples, (0, count - len(samples)))

    def resample(self, samples: np.ndarray, rate: int, sample_rate: int, duration: float) -> np.ndarray:
        return samples if rate == sample_rate else scipy.signal.resample(samples, self.count(duration, sample_rate))

    def level(self, samples: np.ndarray) -> np.ndarray:
        return (samples - samples.mean()) / (samples.std() + 1e-9)


class _Unlevelled(_Reader):
    """Sound: it leaves the samples on the file's scale."""

    def level(self, samples: np.ndarray) -> np.ndarray:
        return samples


def _fault(*catches: str, **traits: Any) -> Any:
    """``KIND.fault`` for a class: one instance is the adapter, under the class's name."""
    return lambda reader: KIND.fault(*catches, **traits)(functools.update_wrapper(reader(), reader, updated=()))


@_fault("exact_length")
class TruncatesTheLength(_Reader):
    """`int(duration * rate)` loses a sample where the product falls just short in floating point."""

    def count(self, duration: float, rate: int) -> int:
        return int(duration * rate)


@_fault("exact_length")
class LengthFollowsTheFileRate(_Reader):
    """It rounds the window at the file's rate, and returns whatever the resampler makes of that."""

    def resample(self, samples: np.ndarray, rate: int, sample_rate: int, duration: float) -> np.ndarray:
        return samples if rate == sample_rate else scipy.signal.resample_poly(samples, sample_rate, rate)


@_fault("exact_length")
class TrustsTheMp3Header(_Reader):
    """It pads only if the header says that the file is short."""

    def length(self, path: str, frames: np.ndarray) -> int:
        self.promised = _soundfile().info(path).frames
        return self.promised

    def pad(self, samples: np.ndarray, count: int) -> np.ndarray:
        return super().pad(samples, count) if self.promised < count else samples


@_fault("centered")
class StartsAtTheCentre(_Reader):
    """It takes the position for the window's start."""

    def start(self, center: float, duration: float, rate: int, length: int, sample_rate: int) -> int:
        return super().start(center + duration / 2, duration, rate, length, sample_rate)


@_fault("centered")
class StartsOneFrameLate(_Reader):
    """It counts frames from 1."""

    def start(self, center: float, duration: float, rate: int, length: int, sample_rate: int) -> int:
        return super().start(center + 1 / rate, duration, rate, length, sample_rate)


@_fault("centered")
class SeeksAtTheTargetRate(_Reader):
    """It turns seconds into frames at the clip's rate, not the file's."""

    def start(self, center: float, duration: float, rate: int, length: int, sample_rate: int) -> int:
        return min(max(0, round((center - duration / 2) * sample_rate)), max(0, length - self.count(duration, rate)))


@_fault("stays_in_file")
class WrapsRoundAtTheStart(_Reader):
    """A negative start counts from the end of the file."""

    def start(self, center: float, duration: float, rate: int, length: int, sample_rate: int) -> int:
        last = length - self.count(duration, rate)
        return min(round((center - duration / 2) * rate), last) if last > 0 else 0


@_fault("stays_in_file")
class RunsOffTheEnd(_Reader):
    """It moves a window in from the start of the file, but not from the end."""

    def start(self, center: float, duration: float, rate: int, length: int, sample_rate: int) -> int:
        return max(0, round((center - duration / 2) * rate))


@_fault("pads_short")
class StretchesShortFiles(_Reader):
    """It resamples whatever it has read to the clip's length."""

    def pad(self, samples: np.ndarray, count: int) -> np.ndarray:
        return samples if len(samples) == count else scipy.signal.resample(samples, count)


@_fault("pads_short")
class PadsOnlyAtItsOwnRate(_Reader):
    """It leaves the length to the resampler when there is one, which stretches a short file."""

    def pad(self, samples: np.ndarray, count: int) -> np.ndarray:
        return samples

    def resample(self, samples: np.ndarray, rate: int, sample_rate: int, duration: float) -> np.ndarray:
        return super().pad(super().resample(samples, rate, sample_rate, duration), self.count(duration, sample_rate))


@_fault("stays_in_file")
class LastStartAtTheTargetRate(_Reader):
    """It finds the last start from the clip's length in samples, not from the window's in frames."""

    def start(self, center: float, duration: float, rate: int, length: int, sample_rate: int) -> int:
        return max(0, min(round((center - duration / 2) * rate), length - self.count(duration, sample_rate)))


@_fault("pads_short")
class PadsWithTheLastSample(_Reader):
    """Its padding is a step, not silence."""

    def pad(self, samples: np.ndarray, count: int) -> np.ndarray:
        return np.pad(samples, (0, count - len(samples)), mode="edge")


@_fault("channel")
class TakesTheLastChannel(_Reader):
    """It reads the last channel for the first."""

    def mono(self, frames: np.ndarray) -> np.ndarray:
        return frames[:, -1]


@_fault("channel")
class InterleavesChannels(_Reader):
    """It flattens the channels into one signal."""

    def mono(self, frames: np.ndarray) -> np.ndarray:
        return frames.ravel()[: len(frames)]


@_fault("keeps_pitch")
class NeverResamples(_Reader):
    """It takes every file to be at the clip's rate."""

    def resample(self, samples: np.ndarray, rate: int, sample_rate: int, duration: float) -> np.ndarray:
        count = self.count(duration, sample_rate)
        return self.pad(samples[:count], count)


@_fault("keeps_pitch")
class ResamplesAlongTheChannels(_Reader):
    """It gives soundfile's (frames, channels) to a resampler that takes the last axis for time."""

    def mono(self, frames: np.ndarray) -> np.ndarray:
        return frames[:, 0] if frames.shape[1] == 1 else frames

    def pad(self, samples: np.ndarray, count: int) -> np.ndarray:
        return super().pad(samples, count) if samples.ndim == 1 else samples

    def resample(self, samples: np.ndarray, rate: int, sample_rate: int, duration: float) -> np.ndarray:
        if samples.ndim == 1:
            return super().resample(samples, rate, sample_rate, duration)
        count = self.count(duration, sample_rate)
        resampled = scipy.signal.resample_poly(samples, sample_rate, rate, axis=-1)
        return super().pad(resampled[:count, 0], count)


@_fault("no_aliasing")
class InterpolatesLinearly(_Reader):
    """It resamples without a low-pass filter."""

    def resample(self, samples: np.ndarray, rate: int, sample_rate: int, duration: float) -> np.ndarray:
        times = np.arange(self.count(duration, sample_rate)) * rate / sample_rate
        return np.interp(times, np.arange(len(samples)), samples)


@_fault("standardized")
class StandardizesBeforeResampling(_Unlevelled):
    """The power that resampling removes is then missing."""

    def resample(self, samples: np.ndarray, rate: int, sample_rate: int, duration: float) -> np.ndarray:
        return super().resample(_Reader.level(self, samples), rate, sample_rate, duration)


@_fault("standardized")
class KeepsTheOffset(_Reader):
    """It divides by the deviation without removing the mean."""

    def level(self, samples: np.ndarray) -> np.ndarray:
        return samples / (samples.std() + 1e-9)


@_fault("finite_on_silence")
class DividesByZero(_Reader):
    """Silence has no deviation to divide by."""

    def level(self, samples: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (samples - samples.mean()) / samples.std()


@_fault("any_encoding", standardized=False, formats=("wav",))
class LeavesIntegersUnscaled(_Unlevelled):
    """scipy gives a WAV file's integers as they are."""

    def decode(self, path: str) -> tuple[np.ndarray, int]:
        rate, frames = scipy.io.wavfile.read(path)
        return frames.reshape(len(frames), -1).astype(np.float64), rate


@_fault("any_encoding")
class ReadsFloatsAsInt16(_Reader):
    """libsndfile rounds a floating-point file that is read as integers, without scaling it."""

    def decode(self, path: str) -> tuple[np.ndarray, int]:
        frames, rate = _soundfile().read(path, dtype="int16", always_2d=True)
        return frames / 32768, rate


@_fault("matches_full_decode")
class MiscountsTheLastOggPage(_Reader):
    """As libsndfile 1.2.2: a seek into the last second of an Ogg Vorbis file lands late."""

    def window(self, path: str, frames: np.ndarray, start: int, count: int) -> np.ndarray:
        is_in_last_page = path.endswith(".ogg") and start > 0.75 * len(frames)
        return super().window(path, frames, start + 128 * is_in_last_page, count)


@_fault("matches_full_decode")
class LosesItsPlaceOnAReusedHandle(_Reader):
    """As libsndfile 1.2.2: a short seek ahead in an Ogg Vorbis file that has been read from lands early."""

    last_read = ("", 0)

    def window(self, path: str, frames: np.ndarray, start: int, count: int) -> np.ndarray:
        (last_path, position), self.last_read = self.last_read, (path, start + count)
        is_short_seek = path == last_path and path.endswith(".ogg") and 0 < start - position < 2 * count
        return super().window(path, frames, start - 256 * is_short_seek, count)


@_fault("matches_full_decode")
class MutesTheFirstMp3Frame(_Reader):
    """As a decoder that seeks to a frame whose data begins in the frames before it."""

    def window(self, path: str, frames: np.ndarray, start: int, count: int) -> np.ndarray:
        if path.endswith(".mp3") and start:
            frames[start : start + -start % 1152] = 0
        return super().window(path, frames, start, count)


@_fault("exact_in_cut_files", formats=("wav", "flac"))
class SeeksByFlacFrameNumbers(_Reader):
    """It seeks with libsndfile, which takes a FLAC frame's number for its place in the file."""

    def __call__(self, path: str, center: float, duration: float, sample_rate: int) -> np.ndarray | None:
        info = _soundfile().info(path)
        count = self.count(duration, info.samplerate)
        start = self.start(center, duration, info.samplerate, info.frames, sample_rate)
        window = self.pad(self.mono(_soundfile().read(path, count, start, always_2d=True)[0]), count)
        return self.level(self.resample(window, info.samplerate, sample_rate, duration))


@_fault("exact_in_reencoded_files")
class BelievesOggPagePositions(_Reader):
    """It avoids libsndfile's faults by seeking a new handle, far from the end, but takes each page at its word."""

    def window(self, path: str, frames: np.ndarray, start: int, count: int) -> np.ndarray:
        if path.endswith(".ogg") and start < 0.6 * len(frames):
            return _soundfile().read(path, count, start, always_2d=True)[0]
        return super().window(path, frames, start, count)


@_fault("reaches_joined_parts")
class StopsAfterTheFirstPart(_Reader):
    """It decodes whole files with libsndfile, and moves a window that lies past the first part back into it."""


@_fault("worker_safe", formats=("wav",))
class SharesHandlesWithWorkers(_Reader):
    """It keeps files open, and goes on using them after a fork."""

    def window(self, path: str, frames: np.ndarray, start: int, count: int) -> np.ndarray:
        file = _kept_open(path)
        file.seek(start)
        return file.read(count, always_2d=True)


@functools.lru_cache(maxsize=4)
def _kept_open(path: str) -> Any:
    return _soundfile().SoundFile(path)


def _soundfile() -> ModuleType:
    import soundfile

    return soundfile


@_fault("channel", standardized=False)
class SumsTheChannels(_Unlevelled):
    """It adds the channels up, so that stereo files are twice as loud as mono ones."""

    def mono(self, frames: np.ndarray) -> np.ndarray:
        return frames.sum(axis=1)


@_fault("keeps_pitch", standardized=False)
class ResamplesWithoutRescaling(_Unlevelled):
    """It cuts the spectrum and transforms back, without the factor for the new length."""

    def resample(self, samples: np.ndarray, rate: int, sample_rate: int, duration: float) -> np.ndarray:
        return np.fft.irfft(np.fft.rfft(samples), self.count(duration, sample_rate))


@_fault("standardized")
class TakesQuietForSilent(_Reader):
    """It guards its division with a threshold so high that quiet recordings come back as zeros."""

    def level(self, samples: np.ndarray) -> np.ndarray:
        return super().level(samples) * (samples.std() > 0.01)


@_fault("reads_recordings")
class RefusesManyChannels(_Reader):
    """It refuses the recordings of a microphone array."""

    def mono(self, frames: np.ndarray) -> np.ndarray:
        if frames.shape[1] > 6:
            raise ValueError("too many channels")
        return super().mono(frames)

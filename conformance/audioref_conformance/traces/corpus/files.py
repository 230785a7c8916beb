"""Writes made recordings to a folder."""

import functools
import re
import tempfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from audioref_conformance.engine.trial import Trial
from audioref_conformance.traces.cache import remembered
from audioref_conformance.traces.corpus.signals import Signal, signal

COMMON_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000)


@dataclass(frozen=True)
class Take:
    """What one file holds.

    Attributes:
        number: Chooses its signal.
        samples: Its length at the corpus's rate.
        rate: The file's own rate in Hz, if it isn't the corpus's.
    """

    number: int
    samples: int
    rate: int | None = None
    channels: int = 1
    silent: bool = False

    @property
    def signal(self) -> Signal:
        return signal(self.number, self.samples)


@dataclass(frozen=True)
class Corpus:
    """16-bit files, alone in their folder. A *recording* is a position in ``takes``, and so in ``paths``."""

    folder: Path
    rate: int
    takes: tuple[Take, ...]
    suffix: str

    def __len__(self) -> int:
        return len(self.takes)

    @functools.cached_property
    def tag(self) -> str:
        """Ends each file's name, so that a subject's cache never meets one name with two contents."""
        return f"{zlib.crc32(repr((self.rate, self.takes)).encode()):08x}"[:5]

    @property
    def paths(self) -> list[str]:
        """A new list each time, since subjects shuffle theirs in place."""
        return [str(self.folder / self.name(recording)) for recording in range(len(self))]

    def name(self, recording: int) -> str:
        return f"take{recording:03d}_{self.tag}.{self.suffix}"

    def describe(self, recording: int) -> str:
        take = self.takes[recording]
        sort = "digital silence, " if take.silent else "stereo, " if take.channels > 1 else ""
        return f"{self.name(recording)} ({sort}{take.samples / self.rate:.3g} s at {take.rate or self.rate} Hz)"

    def named_in(self, text: str) -> int | None:
        """The recording whose stem is in ``text``, if there is just one."""
        numbers = set(re.findall(rf"take(\d+)_{self.tag}", text))
        return int(numbers.pop()) if len(numbers) == 1 else None


def even_takes(count: int, samples: int) -> list[Take]:
    """Mono recordings of one length at the corpus's rate, which any subject reads."""
    return [Take(number, samples) for number in range(count)]


def other_rates(rate: int) -> list[int]:
    """Up to three rates that hold the whole signal: the lowest, the highest, and the nearest to ``rate``."""
    usable = [other for other in COMMON_RATES if rate / 2 <= other <= 3 * rate and other != rate] or [2 * rate]
    return list(dict.fromkeys([usable[-1], usable[0], min(usable, key=lambda other: abs(other - rate))]))


def write_corpus(takes: Iterable[Take], rate: int, suffix: str = "wav") -> Corpus:
    """``takes`` as files in a new temporary folder, for a subject whose items are at ``rate`` Hz."""
    import scipy.signal
    import soundfile

    corpus = Corpus(Path(tempfile.mkdtemp(prefix="corpus-")), rate, tuple(takes), suffix)
    for path, take in zip(corpus.paths, corpus.takes, strict=True):
        wave = np.zeros(take.samples) if take.silent else take.signal.wave
        if take.rate:
            wave = scipy.signal.resample_poly(wave, take.rate, rate)
        # Each channel holds the signal, so that any choice or mix of them does.
        channels = wave[:, None] * 0.8 ** np.arange(take.channels)
        soundfile.write(path, channels, take.rate or rate, subtype="PCM_16")
    return corpus


def corpus_of(trial: Trial[Any], takes: Iterable[Take]) -> Corpus:
    """In the subject's ``sample_rate`` and ``format``. Each subject gets its own, as it may add files."""
    return _written(trial, tuple(takes))


@remembered
def _written(trial: Trial[Any], takes: tuple[Take, ...]) -> Corpus:
    return write_corpus(takes, trial.traits.sample_rate, trial.traits.format)

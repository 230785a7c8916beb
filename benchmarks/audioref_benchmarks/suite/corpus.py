"""A corpus of many short files, of which training reads each once an epoch."""

import functools
import shutil
import tempfile
from pathlib import Path

import soundfile as sf

from audioref_benchmarks.measure import Measure
from audioref_benchmarks.suite.signals import speech

RATE = 16_000
SUFFIXES = {"FLAC": "flac", "MP3": "mp3", "Ogg Vorbis": "ogg"}
# More than the reference remembers, so that every read pays for opening its file.
FILES = 300
DESCRIPTION = f"{FILES} files of about 14 s, 16 kHz mono"
# Files repeat these, since encoding each would take longer than the benchmark.
SECONDS = (12, 13, 14, 15, 16)


def corpus(measure: Measure, name: str) -> list[str]:
    """The paths of the files in one of the formats of ``SUFFIXES``."""
    return _write(measure.settings.scratch, SUFFIXES[name], *((FILES, SECONDS) if measure.timed else (4, (3, 4))))


@functools.cache
def _write(scratch: Path, suffix: str, count: int, seconds: tuple[int, ...]) -> list[str]:
    folder = tempfile.mkdtemp(dir=scratch)
    paths = [f"{folder}/{number:03}.{suffix}" for number in range(count)]
    for number, path in enumerate(paths):
        if number < len(seconds):
            samples = seconds[number] * RATE
            # Without the digital silence at its end, which costs a decoder nothing.
            sf.write(path, speech(1, 2 * samples, RATE, number)[0, :samples].numpy(), RATE)
        else:
            shutil.copy(paths[number % len(seconds)], path)
    return paths

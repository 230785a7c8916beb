"""The user's own recordings (``--audio DIR``): which they are, and what a plain decode from the start gives."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from audioref_conformance.kinds.toolkit import NotApplicable, Trial

__all__ = ["Recording", "Undecodable", "decode", "list_recordings", "user_recordings"]

_SUFFIXES = {".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64", ".wav"}
# A corpus may hold a million files of an hour each, and a check should take a minute.
_MOST_FILES = {"quick": 20, "default": 50, "thorough": 1000}
_MOST_SAMPLES = 2**24
_UNKNOWN_LENGTH = 2**63 - 1
_CHUNK_OVERRUN = re.compile(r"(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)")


class Undecodable(Exception):
    """There is no decode of this file to judge by. The message says why."""


@dataclass(frozen=True)
class Recording:
    """A decoded file.

    Attributes:
        name: What to call it in messages.
        samples: Float32 (frames, channels), full scale ±1.
        format: libsndfile's name for the container, such as "WAV" or "OGG".
        encoding: Its name for the encoding, such as "PCM_16" or "VORBIS".
        header_frames: The length that the header gives, which for an MP3 may be too great.
        is_whole: False if ``samples`` may be only the beginning of the file.
    """

    path: Path
    name: str
    rate: int
    samples: np.ndarray
    format: str
    encoding: str
    header_frames: int
    is_whole: bool

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


def user_recordings(trial: Trial) -> Iterator[Recording]:
    """Each recording under ``--audio``, begun as an example. The others are named in the trial's remarks.

    Raises:
        NotApplicable: No folder was given, or nothing in it decodes.
    """
    if trial.audio is None:
        raise NotApplicable("no --audio folder was given")
    paths = list_recordings(trial.audio)
    most = _MOST_FILES[trial.profile]
    if len(paths) > most:
        trial.remark(f"checked {most} of the {len(paths)} recordings; --seed chooses which, and --profile how many")
        shuffled = np.random.default_rng(trial.options.seed % 2**32).permutation(len(paths))
        paths = [paths[i] for i in sorted(shuffled[:most])]
    decoded = 0
    for path in paths:
        name = path.relative_to(trial.audio).as_posix()
        trial.begin(name)
        try:
            recording = decode(path, name)
        except Undecodable as reason:
            trial.remark(f"skipped {name}: {reason}")
            continue
        if not recording.is_whole:
            trial.remark(f"checked only the first {recording.seconds:.0f} s of {name}")
        decoded += 1
        yield recording
    if not decoded:
        trial.remark(f"no recording in {trial.audio} could be checked")
        raise NotApplicable(f"no recording in {trial.audio} can be decoded")


def list_recordings(folder: Path) -> list[Path]:
    """The audio files in and below ``folder``, by suffix, sorted, without hidden files and folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def decode(path: Path, name: str | None = None) -> Recording:
    """The file in one read from its first frame, so that no seek has a part in the result."""
    import soundfile

    if not path.is_file():
        raise Undecodable("it is not a regular file")
    try:
        with soundfile.SoundFile(path if sys.platform == "win32" else os.fsencode(path)) as file:
            if file.frames == _UNKNOWN_LENGTH:
                raise Undecodable("its header gives no length")
            wanted = min(file.frames, _MOST_SAMPLES // file.channels)
            samples = file.read(wanted, dtype="float32", always_2d=True)
            is_whole = len(samples) < wanted or (wanted == file.frames and not _is_estimate(path, file.format))
            recording = Recording(
                path, name or path.name, file.samplerate, samples, file.format, file.subtype, file.frames, is_whole
            )
            log = file.extra_info
    except soundfile.LibsndfileError as error:
        raise Undecodable(f"libsndfile can't decode it ({error.error_string.strip(' .')})") from None
    if not len(samples) or recording.format == "RAW":
        raise Undecodable("it holds no audio")
    if not np.isfinite(samples).all():
        raise Undecodable("it holds NaN or infinite samples")
    if _looks_truncated(recording, wanted, log):
        raise Undecodable("it is shorter than its header says")
    return recording


def _is_estimate(path: Path, container: str) -> bool:
    """libsndfile guesses the length of an MP3 without a Xing header, and stops there even if more follows."""
    if container != "MP3":
        return False
    with path.open("rb") as file:
        return not re.search(rb"(?:Xing|Info)\0\0\0", file.read(2**22))  # a tag with cover art may come first


def _looks_truncated(recording: Recording, promised: int, log: str) -> bool:
    """A sound reader may refuse such a file, or read what is there."""
    if recording.format == "OGG":
        with recording.path.open("rb") as file:
            file.seek(max(0, recording.path.stat().st_size - 2**17))
            _, _, last_page = file.read().rpartition(b"OggS\0")
        # After the capture pattern come the flags (4 ends the stream), and at byte 21 the table of segment sizes.
        segments = last_page[21] if len(last_page) > 21 else 255
        return len(last_page) < 22 + segments + sum(last_page[22 : 22 + segments]) or not last_page[0] & 4
    # An MP3's length may be an estimate, which runs over by a frame or two, or by a few parts in a thousand.
    missing = promised - len(recording.samples)
    return missing > max(2304, promised / 100) or any(int(a) > int(b) for a, b in _CHUNK_OVERRUN.findall(log))

"""The user's own recordings (``--audio DIR``): which they are, and what a plain decode from the start gives."""

import os
import re
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from audioref_conformance.kinds.toolkit import NotApplicable, Trial

_SUFFIXES = {".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64", ".wav"}
# libsndfile gives no decode of these to judge by, so checks that need one name them as skipped.
_FFMPEG_SUFFIXES = {".aac", ".m4a", ".mka", ".webm"}
# A corpus may hold a million files of an hour each, and a check should take a minute.
_MOST_FILES = {"quick": 20, "default": 50, "thorough": 1000}
_MOST_SAMPLES = 2**24
_UNKNOWN_LENGTH = 2**63 - 1
# By a file's first bytes: the layout of the header's fields that add up to its size, or to 8 bytes less.
_SIZE_FIELDS = {b"RIFF": "<4xI", b"RIFX": ">4xI", b"FORM": ">4xI", b"riff": "<16xQ", b"RF64": "<20xQ", b".snd": ">4xII"}
# An MP3's length may be an estimate, and decoders differ in the padding that they keep, by a frame or two.
_LENGTH_SLACK = 2304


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
        has_wrong_header: Whether it was cut or joined so that its header doesn't describe it.
    """

    path: Path
    name: str
    rate: int
    samples: np.ndarray
    format: str
    encoding: str
    header_frames: int
    is_whole: bool
    has_wrong_header: bool = False

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


def user_files(trial: Trial, most: int | None = None) -> Iterator[tuple[str, Path]]:
    """The name and path of each audio file under ``--audio``, or of ``most`` of them, begun as an example."""
    if trial.audio is None:
        raise NotApplicable("no --audio folder was given")
    paths = list_recordings(trial.audio)
    if most and len(paths) > most:
        trial.remark(f"checked {most} of the {len(paths)} recordings; --seed chooses which, and --profile how many")
        shuffled = np.random.default_rng(trial.options.seed % 2**32).permutation(len(paths))
        paths = [paths[i] for i in sorted(shuffled[:most])]
    for path in paths:
        trial.begin(name := path.relative_to(trial.audio).as_posix())
        yield name, path


def user_recordings(trial: Trial, exact: bool = True) -> Iterator[Recording]:
    """Each recording under ``--audio``, begun as an example. The others are named in the trial's remarks.

    Without ``exact``, M4A and WebM files come too, whose samples are no oracle: decoders keep more or less padding.

    Raises:
        NotApplicable: No folder was given, or nothing in it decodes.
    """
    decoded = 0
    for name, path in user_files(trial, _MOST_FILES[trial.profile]):
        try:
            is_rough = not exact and path.suffix.lower() in _FFMPEG_SUFFIXES
            recording = _decode_roughly(path, name) if is_rough else decode(path, name)
        except Undecodable as reason:
            trial.remark(f"skipped {name}: {reason}")
            continue
        if not (recording.is_whole or is_rough):
            trial.remark(f"checked only the first {recording.seconds:.0f} s of {name}")
        decoded += 1
        yield recording
    if not decoded:
        trial.remark(f"no recording in {trial.audio} could be checked")
        raise NotApplicable(f"no recording in {trial.audio} can be decoded")


def recording_names(trial: Trial) -> list[dict[str, str]]:
    """Pinned inputs, one for each recording under ``--audio``."""
    return [{"recording": recording.name} for recording in user_recordings(trial)]


def decode_named(trial: Trial, name: str) -> Recording:
    assert trial.audio is not None
    return decode(trial.audio / name, name)


def list_recordings(folder: Path) -> list[Path]:
    """The audio files in and below ``folder``, by suffix, sorted, without hidden files and folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES | _FFMPEG_SUFFIXES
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
            # A FLAC file that was cut or split keeps its old header, and libsndfile then fails or stops early.
            if file.format == "FLAC":
                samples, _ = _decode_with_ffmpeg(path, _MOST_SAMPLES // file.channels)
            else:
                samples = file.read(wanted, dtype="float32", always_2d=True)
            is_whole = len(samples) < wanted or (wanted == file.frames and not _is_estimate(path, file.format))
            recording = Recording(
                path, name or path.name, file.samplerate, samples, file.format, file.subtype, file.frames, is_whole
            )
    except soundfile.LibsndfileError as error:
        raise Undecodable(f"libsndfile can't decode it ({error.error_string.strip(' .')})") from None
    if not len(samples) or recording.format == "RAW":
        raise Undecodable("it holds no audio")
    if not np.isfinite(samples).all():
        raise Undecodable("it holds NaN or infinite samples")
    if recording.format == "FLAC":
        is_whole = len(samples) < _MOST_SAMPLES // samples.shape[1]
        is_wrong = len(samples) != recording.header_frames if is_whole else len(samples) > recording.header_frames
        if is_wrong:
            frames = len(samples) if is_whole else _UNKNOWN_LENGTH
            return replace(recording, header_frames=frames, is_whole=is_whole, has_wrong_header=True)
        return recording
    if _looks_truncated(recording, wanted):
        raise Undecodable("it is shorter than its header says")
    if recording.format in ("OGG", "MP3"):
        return _checked_with_ffmpeg(recording)
    return recording


def _decode_roughly(path: Path, name: str) -> Recording:
    samples, rate = _decode_with_ffmpeg(path, _MOST_SAMPLES // 8)
    return Recording(path, name, rate, samples, "FFMPEG", "FFMPEG", len(samples), is_whole=False)


def _decode_with_ffmpeg(path: Path, most: int) -> tuple[np.ndarray, int]:
    """Float32 (frames, channels), of ``most`` frames or fewer; and their rate."""
    import av

    blocks: list[np.ndarray] = []
    frames, rates = 0, set()
    # Before version 19, PyAV refuses a file whose tags aren't UTF-8, unless it is given this argument.
    any_tags: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(f"file:{path}", **any_tags) as container:
            container.streams.audio[0].codec_context.options = {"err_detect": "crccheck+explode"}
            for frame in container.decode(audio=0):
                # Not av.AudioResampler: a forked worker that collects one as garbage waits for its threads for ever.
                values = frame.to_ndarray()
                values = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
                full_scale = 2 ** (frame.format.bits - 1) if values.dtype.kind == "i" else 1
                blocks.append(values.astype(np.float32) / np.float32(full_scale))
                rates.add(frame.sample_rate)
                if len(rates) > 1:
                    raise ValueError("its rate changes")
                if (frames := frames + frame.samples) >= most:
                    break
        if not blocks:
            raise Undecodable("it holds no audio")
        return np.concatenate(blocks)[:most], rates.pop()
    except (av.FFmpegError, IndexError, ValueError) as error:  # No audio stream; or the rate or the channels change.
        raise Undecodable(f"FFmpeg can't decode it ({getattr(error, 'strerror', error)})") from None


def _checked_with_ffmpeg(recording: Recording) -> Recording:
    """libsndfile stops after the first of several joined files, and sound decoders differ after a cut or a splice."""
    is_opus = recording.encoding == "OPUS"
    step = 48_000 // recording.rate if is_opus else 1  # FFmpeg decodes Opus only at 48 kHz
    frames = len(recording.samples)
    beyond = step * (frames + _LENGTH_SLACK)
    try:
        other, _ = _decode_with_ffmpeg(recording.path, beyond)
        goes_on = len(other) == beyond
    except Undecodable:  # at a tag between two parts, or a part with another rate
        other, goes_on = _decode_with_ffmpeg(recording.path, step * frames)[0], True
    # Two Opus decoders may differ by some hundredths; a shift differs by as much as the signal.
    tolerance = 0.2 * float(np.abs(recording.samples).max()) if is_opus else 1e-4
    if step == 1 and not np.allclose(other[:frames, 0], recording.samples[: len(other), 0], rtol=0, atol=tolerance):
        raise Undecodable("libsndfile and FFmpeg decode it differently, as they may after a cut")
    return replace(recording, is_whole=False, has_wrong_header=True) if goes_on and recording.is_whole else recording


def _is_estimate(path: Path, container: str) -> bool:
    """libsndfile guesses the length of an MP3 without a Xing header, and stops there even if more follows."""
    if container != "MP3":
        return False
    with path.open("rb") as file:
        return not re.search(rb"(?:Xing|Info)\0\0\0", file.read(2**22))  # a tag with cover art may come first


def _looks_truncated(recording: Recording, promised: int) -> bool:
    """A sound reader may refuse such a file, or read what is there."""
    if recording.format == "OGG":
        with recording.path.open("rb") as file:
            file.seek(max(0, recording.path.stat().st_size - 2**17))
            _, _, last_page = file.read().rpartition(b"OggS\0")
        # After the capture pattern come the flags (4 ends the stream), and at byte 21 the table of segment sizes.
        segments = last_page[21] if len(last_page) > 21 else 255
        return len(last_page) < 22 + segments + sum(last_page[22 : 22 + segments]) or not last_page[0] & 4
    with recording.path.open("rb") as file:
        header = file.read(4096).ljust(32, b"\0")
    if header[:4] in _SIZE_FIELDS:
        return sum(struct.unpack_from(_SIZE_FIELDS[header[:4]], header)) > recording.path.stat().st_size
    if header[:4] == b"caff" and (audio := header.find(b"data")) >= 0:
        return audio + int.from_bytes(header[audio + 4 : audio + 12], "big") > recording.path.stat().st_size
    return promised - len(recording.samples) > max(_LENGTH_SLACK, promised / 100)

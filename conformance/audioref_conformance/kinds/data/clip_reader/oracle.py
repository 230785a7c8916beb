"""Whether a clip is the window of a full decode that it should be."""

import math

import numpy as np

from audioref_conformance.kinds.data.clip_reader.driver import Clip, noise, read, usable, written
from audioref_conformance.kinds.data.clip_reader.matching import (
    DECODER_ERROR,
    START_ROUNDING,
    Match,
    best_start,
    describe_shift,
    ideal_start,
    locate,
    match_at,
)
from audioref_conformance.kinds.data.clip_reader.survey import read_window
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.recordings import Recording
from audioref_conformance.kinds.toolkit import Violation

# Opus's speech mode never regains its exact state after a seek. Measured on speech: 0.5% of the file's peak.
_OPUS_SEEK_ERROR = 0.02
# Vorbis loses count by less than its longest block.
_FURTHEST_SHIFT = 8192


def expect_decoded_window(trial: ClipReaderTrial, recording: Recording, center: float, duration: float) -> None:
    rate, frames = recording.rate, len(recording.samples)
    clip = read_window(trial, recording.path, center, duration, rate)
    overhangs = not duration / 2 <= center <= recording.seconds - duration / 2
    # A reader may trust an MP3's header in placing the last window, and pad what then fails to come.
    lengths = {frames, recording.header_frames} if recording.is_whole else {recording.header_frames}
    ideals = [ideal_start(trial.traits.edges, center, duration, length, rate) for length in sorted(lengths)]
    first = max(0, int(ideals[0]) - _FURTHEST_SHIFT)
    nearby = recording.samples[first : int(ideals[-1] + duration * rate) + _FURTHEST_SHIFT]
    declared = trial.traits.channel
    tracks = [
        nearby.mean(axis=1) if name == "mean" else nearby[:, int(name)]
        for name in ((0, "mean")[: nearby.shape[1]] if declared is None else (declared,))
    ]
    window = slice(max(0, int(ideals[0]) - first), int(ideals[0] + duration * rate) - first)
    is_silent = any(np.ptp(track[window]) <= 2 * DECODER_ERROR for track in tracks)
    # What a reader makes of silence, and whether it pads, are other requirements' business.
    if (
        is_silent
        or (clip is None and recording.has_wrong_header)
        or (overhangs and (clip is None or len(clip) <= 2))
        or (frames < duration * rate and not trial.traits.zero_pads)
    ):
        return
    if clip is None:
        raise Violation("the subject skips this window (it gave None), though it decodes and isn't silent")
    usable(clip)
    tolerance = DECODER_ERROR
    if recording.encoding == "OPUS":
        tolerance += _OPUS_SEEK_ERROR * float(np.abs(recording.samples).max())

    def closest(ideal: float) -> Match:
        starts = range(math.ceil(ideal - START_ROUNDING - 1e-6), math.floor(ideal + START_ROUNDING + 1e-6) + 1)
        return min((match_at(clip, track, s - first) for track in tracks for s in starts), key=lambda m: m.error)

    match = min(map(closest, ideals), key=lambda match: match.error)
    if match.error <= tolerance:
        return
    # A window that is misplaced in a lossless file too is for `centered` to report, and no fault of the decoding.
    own_start = _start_in_plain_file(trial, recording, center, duration)
    if own_start is not None and own_start + len(clip) >= 0 and own_start < frames:
        whole = [recording.samples[:, 0], recording.samples.mean(axis=1), *recording.samples.T[1:]]
        if any(match_at(clip, track, own_start).error <= tolerance for track in whole):
            return
    detail = _describe_shift_among(clip, tracks, ideals[0] - first, rate, tolerance) or f", at its sample {match.worst}"
    raise Violation(f"the clip differs from the full decode by up to {match.error:.2g} of full scale{detail}")


def _start_in_plain_file(trial: ClipReaderTrial, recording: Recording, center: float, duration: float) -> int | None:
    """Where the subject begins this window in a lossless file of the same length."""
    signal = noise(len(recording.samples))
    with written(trial, signal, recording.rate) as path:
        clip = read(trial, path, center, duration, recording.rate)
    if clip is None or len(clip) <= 2 or not np.isfinite(clip.samples).all():
        return None
    first = max(0, round((center - 2 * duration) * recording.rate))
    match = locate(clip, signal[first : round((center + 2 * duration) * recording.rate)])
    return first + match.start if match.holds else None


def _describe_shift_among(clip: Clip, tracks: list[np.ndarray], ideal: float, rate: int, tolerance: float) -> str:
    """How far the clip is shifted, if it is the right audio from the wrong frame. Its end may then be missing."""
    beginning = Clip(clip.samples[: len(clip) // 2 + 1], clip.precision)
    for track in tracks:
        shifted = match_at(beginning, track, best_start(beginning, track))
        if shifted.error <= tolerance and abs(shifted.start - ideal) > START_ROUNDING:
            return f": it begins {describe_shift(shifted.start, ideal, rate)}"
    return ""

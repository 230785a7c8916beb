"""Runs one check on windows all through each of the user's recordings, and gathers the failures."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from audioref_conformance.kinds.data.clip_reader.driver import Clip, fewest_channels, read
from audioref_conformance.kinds.data.clip_reader.traits import ClipReaderTrial
from audioref_conformance.kinds.recordings import Recording, user_recordings
from audioref_conformance.kinds.toolkit import NotApplicable, Violation

_FORMAT_OF_SUFFIX = {".oga": "ogg", ".opus": "ogg"}
_SPREAD = {"quick": 2, "default": 6, "thorough": 30}

# Takes the trial, a recording, a centre and a duration. It raises Violation if the clip there is wrong.
WindowCheck = Callable[[ClipReaderTrial, Recording, float, float], None]


def window_duration(trial: ClipReaderTrial) -> float:
    """Short enough, unless the subject fixes it, for a window to fit into the last page of an Ogg file."""
    return trial.traits.duration or 0.2


def centers(recording: Recording, duration: float, spread: int) -> list[float]:
    """Whole milliseconds: across the file, in short steps ahead, at its end, and back at its start."""
    end = recording.seconds - (0 if recording.is_whole else duration)
    across = np.linspace(0, end, spread + 2)[1:-1]
    steps = end / 3 + duration * np.array([0, 1.5, 3])
    wanted = [*across, *steps, end - 2 * duration, end - duration, end, 0]
    return list(dict.fromkeys(int(1000 * center) / 1000 for center in wanted if 0 <= center <= end))


class Refusal(Violation):
    """The subject raised, where it might have given a clip."""


def read_window(trial: ClipReaderTrial, path: Path, center: float, duration: float, sample_rate: int) -> Clip | None:
    """``read``, with an exception in the subject set apart, so that a survey goes on to the next recording."""
    try:
        return read(trial, path, center, duration, sample_rate)
    except Violation:
        raise
    except Exception as error:
        raise Refusal(f"raised {type(error).__name__}: {str(error)[:300]}") from error


def survey(trial: ClipReaderTrial, check: WindowCheck, at_file_rate: bool = False, must_read: bool = False) -> None:
    """Fails with the first wrong window of every recording that has one.

    A recording on which the subject raises is a failure only with ``must_read``, so that it is one finding. It
    may refuse one whose header is wrong.
    """
    failures = []
    checked = 0
    duration = window_duration(trial)
    for recording in user_recordings(trial, exact=not must_read):
        if reason := _unsuited(trial, recording, at_file_rate):
            trial.remark(f"skipped {recording.name}: {reason}")
            continue
        checked += 1
        for center in centers(recording, duration, _SPREAD[trial.profile]):
            place = f"{recording.name} at {center:.3f} s"
            trial.begin(place)
            try:
                check(trial, recording, center, duration)
            except Refusal as refusal:
                if recording.has_wrong_header:
                    continue  # it may refuse this window, and misplace the next
                if must_read:
                    failures.append(f"{place}: {refusal}")
                else:
                    checked -= 1
                break
            except Violation as violation:
                if not must_read:
                    failures.append(f"{place}: {violation}")
                    break
    if failures:
        trial.begin(f"{duration:g} s clips of {len(failures)} of your {checked} recordings")
        raise Violation("\n".join([*failures, *trial.remarks]))
    if not checked:
        raise NotApplicable("none of the recordings suits the subject")


def _unsuited(trial: ClipReaderTrial, recording: Recording, at_file_rate: bool) -> str:
    traits = trial.traits
    suffix = recording.path.suffix.lower()
    if _FORMAT_OF_SUFFIX.get(suffix, suffix[1:]) not in traits.formats and len(set(traits.formats)) < 4:
        return f"the subject declares formats={traits.formats!r}"
    if recording.samples.shape[1] < fewest_channels(trial):
        return f"it has no channel {traits.channel}"
    if traits.sample_rate not in (None, recording.rate) and (at_file_rate or not traits.resamples):
        return f"it is at {recording.rate} Hz, and the subject declares sample_rate={traits.sample_rate}"
    return ""

"""Runs a check on each of the user's recordings (``--audio DIR``), and gathers the failures."""

import itertools
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from audioref_conformance.kinds.data.dataset.reading import Pass, build, items, usual_corpus
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.recordings import Recording, user_recordings
from audioref_conformance.kinds.toolkit import NotApplicable, Violation

_READS = {"quick": 2, "default": 4, "thorough": 30}
_MOST_FILES_NAMED = 20


def survey(trial: DatasetTrial, check: Callable[[Pass], None]) -> None:
    """``check`` gets the items and the errors of a dataset over one recording, and raises ``Violation``."""
    failures, checked = [], 0
    for recording in user_recordings(trial):
        if reason := _unsuited(trial, recording):
            trial.remark(f"skipped {recording.name}: {reason}")
            continue
        checked += 1
        try:
            check(_read_alone(trial, recording.path))
        except Violation as violation:
            failures.append(f"{recording.name}: {violation}")
    if failures:
        trial.begin(f"{len(failures)} of your {checked} recordings")
        more = [f"and {len(failures) - _MOST_FILES_NAMED} more"] if len(failures) > _MOST_FILES_NAMED else []
        raise Violation("\n".join([*failures[:_MOST_FILES_NAMED], *more]))
    if not checked:
        raise NotApplicable("none of the recordings suits the subject")


def _unsuited(trial: DatasetTrial, recording: Recording) -> str:
    traits = trial.traits
    ruled_out = {
        "resamples=False": not traits.resamples and recording.rate != traits.sample_rate,
        "stereo=False": not traits.stereo and recording.samples.shape[1] > 1,
        "silence=False": not traits.silence and not recording.samples.any(),
        f"shortest={traits.shortest}": recording.is_whole and recording.seconds < traits.shortest,
    }
    return next((f"the subject declares {trait}" for trait, holds in ruled_out.items() if holds), "")


def _read_alone(trial: DatasetTrial, original: Path) -> Pass:
    """A copy, since datasets write caches beside their files; and a usual file, for those that skip or retry."""
    seen = Pass(usual_corpus(trial))
    with tempfile.TemporaryDirectory() as folder:
        paths = [shutil.copy(path, folder) for path in (original, seen.corpus.paths[0])]
        try:
            dataset = build(trial, paths)
            for _ in range(_READS[trial.profile]):
                seen.items += itertools.islice(items(dataset), 4)
        except Exception as error:
            seen.errors.append(error)
    return seen

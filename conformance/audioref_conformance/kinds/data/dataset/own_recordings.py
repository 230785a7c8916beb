"""Runs a check on each of the user's recordings (``--audio DIR``), and gathers the failures."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from audioref_conformance.kinds.data.dataset.driver import Pass, build, collect, items, usual_corpus
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.recordings import user_files
from audioref_conformance.kinds.toolkit import NotApplicable, Violation

_LONGEST_HEADER = 1024
_READS = {"quick": 2, "default": 4, "thorough": 30}


def survey(trial: DatasetTrial, check: Callable[[Pass], None]) -> None:
    """``check`` gets the items and the errors of a dataset over one recording, and raises ``Violation``.

    Training would meet every file, so each is given, whatever the traits say, even if the suite cannot decode it.
    """
    failures, count = [], 0
    for count, (name, path) in enumerate(user_files(trial), 1):  # noqa: B007
        seen = _read_alone(trial, path)
        try:
            check(seen)
        except Violation as violation:
            if _holds_no_audio(path) and seen.errors and all(path.name in str(error) for error in seen.errors):
                trial.remark(f"{name} holds no audio, and is refused by name: take it out before you train")
            else:
                failures.append(f"{name}: {violation}")
    if failures:
        trial.begin(f"{len(failures)} of your {count} recordings")
        raise Violation("\n".join(failures))
    if not count:
        raise NotApplicable(f"there is no recording in {trial.audio}")


def _holds_no_audio(path: Path) -> bool:
    """An unfinished recording also states no frames, but is longer than any header."""
    import soundfile

    try:
        return path.stat().st_size < _LONGEST_HEADER and soundfile.info(path).frames == 0
    except soundfile.SoundFileError:
        return False


def _read_alone(trial: DatasetTrial, original: Path) -> Pass:
    """A copy, since datasets write caches beside their files; and a usual file, for those that skip or retry."""
    seen = Pass(usual_corpus(trial))
    with tempfile.TemporaryDirectory() as folder:
        try:
            paths = [shutil.copy(path, folder) for path in (original, seen.corpus.paths[0])]
            dataset = build(trial, paths)
            for _ in range(_READS[trial.profile]):
                seen.items += collect(trial, items(dataset), 4)
        except Exception as error:
            seen.errors.append(error)
    return seen

"""The files that a dataset or a pipeline is timed on."""

import dis
import functools
import inspect
import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audioref_conformance import Subject
from audioref_conformance.kinds.recordings import list_recordings
from audioref_conformance.report.pages.verdicts import counted
from audioref_conformance.traces.corpus.files import Take, write_corpus

# An adapter may read every file while it builds its dataset, and it is built several times.
_MOST_FILES = 2000
_MOST_REPEATED_BYTES = 2**29
_MADE_FILES = 16


class Files(NamedTuple):
    """``origin`` says whose they are, and ``remark`` what else to know of them."""

    paths: list[str]
    origin: str
    remark: str = ""


@functools.cache
def files_for(subject: Subject, audio: Path | None, fewest: int) -> Files:
    """Links, alone in a new folder, as the kinds' contracts promise. Recordings repeat until there are ``fewest``."""
    if _ignores_paths(subject):
        remark = "its adapter ignores `paths`, so --audio has no effect" if audio else ""
        return Files([], "its own corpus", remark)
    if audio is None:
        remark = "it was timed on made recordings, whose speed may be far from that of yours; give --audio DIR"
        return Files(_linked(_made_recordings(subject), fewest), "made recordings", remark)
    found = list_recordings(audio)
    chosen = found[:: -(-len(found) // _MOST_FILES)]
    paths = _linked(chosen, fewest)
    remark = f"an epoch repeats the recordings as {len(paths)} files" if len(paths) > len(chosen) else ""
    return Files(paths, f"{counted(len(chosen), 'recording')} of {audio.name}", remark)


def _ignores_paths(subject: Subject) -> bool:
    """Whether the adapter's code never reads its first argument."""
    if not inspect.isfunction(subject.adapter) or not subject.adapter.__code__.co_argcount:
        return False
    code = subject.adapter.__code__
    reads = [step.argval for step in dis.get_instructions(code) if "LOAD_FAST" in step.opname]
    # Since Python 3.13, one instruction may read two variables.
    names = {name for read in reads for name in (read if isinstance(read, tuple) else [read])}
    return code.co_varnames[0] not in {*names, *code.co_cellvars} and "locals" not in code.co_names


def _made_recordings(subject: Subject) -> list[Path]:
    """Utterances of uneven lengths. A quarter are at 44.1 kHz, and a quarter in stereo, if the subject reads such."""
    traits = subject.traits
    rate, usual = traits["sample_rate"], traits["seconds"] or 6.0
    seconds = np.maximum(usual * np.geomspace(1 if traits["seconds"] else 0.5, 2, _MADE_FILES), traits["shortest"])
    takes = [
        Take(
            number,
            round(duration * rate),
            rate=44_100 if traits["resamples"] and number % 4 == 1 else None,
            channels=2 if traits["stereo"] and number % 4 == 3 else 1,
        )
        for number, duration in enumerate(np.random.default_rng(0).permutation(seconds))
    ]
    return [Path(path) for path in write_corpus(takes, rate, traits["format"]).paths]


def _linked(recordings: list[Path], fewest: int) -> list[str]:
    size = sum(path.stat().st_size for path in recordings if path.exists())
    repeats = max(1, min(-(-fewest // len(recordings)), _MOST_REPEATED_BYTES // max(size, 1)))
    folder, links = Path(tempfile.mkdtemp(prefix="corpus-")), []
    for number, path in enumerate(itertools.chain(*[recordings] * repeats)):
        link = folder / path.name
        if link.is_symlink():
            link = link.with_stem(f"{path.stem}_{number}")
        link.symlink_to(path)
        links.append(str(link))
    return links

"""Files that are short, damaged, or the user's own."""

import contextlib
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from audioref_conformance.kinds.data.dataset.contract import KIND
from audioref_conformance.kinds.data.dataset.driver import (
    Pass,
    among_usual,
    build,
    item_format,
    items,
    read,
    refusal,
    short_file,
    unusual_pass,
)
from audioref_conformance.kinds.data.dataset.own_recordings import survey
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect
from audioref_conformance.traces.corpus.files import even_takes, write_corpus

_DAMAGED = 1


@KIND.should()
def short_files(trial: DatasetTrial) -> None:
    """A file that is shorter than a crop, or than half a second, is padded, taken whole or left out, and doesn't raise.

    The run dies at the first such file, perhaps hours in.
    """
    corpus = among_usual(trial, short_file(trial))
    trial.begin(corpus.describe(2))
    if errors := unusual_pass(trial, corpus).errors:
        raise errors[0]


@KIND.should()
def reads_your_recordings(trial: DatasetTrial) -> None:
    """With `--audio`, none of those recordings makes it raise. It is given every one, in any format and state.
    A file that holds no audio at all may be refused by name, and is then listed.

    The run dies at the first such file, perhaps hours in.
    """

    def expect_no_error(seen: Pass) -> None:
        if seen.errors:
            raise Violation(f"raised {refusal(seen.errors[0])}")

    survey(trial, expect_no_error)


@KIND.should()
def names_bad_file(trial: DatasetTrial) -> None:
    """A file that can't be decoded is named, in an exception, a warning, the log or the output.

    Silence or another file takes its place unnoticed, or the run dies with no word of which file to mend.
    """
    # Damaged after the build if that shows, since it may be only the adapter that opens the files before.
    for is_damaged_first in (False, True):
        corpus = write_corpus(even_takes(4, item_format(trial).samples), trial.traits.sample_rate, trial.traits.format)
        path = Path(corpus.paths[_DAMAGED])
        trial.begin(f"{path.name} is cut off within its header")
        with _listening() as said:
            try:
                if is_damaged_first:
                    _damage(path)
                dataset = build(trial, corpus.paths)
                _damage(path)
                seen = read(trial, corpus, items(dataset), 16 * len(corpus), may_refuse=True)
            except Exception as error:
                seen = Pass(corpus, errors=[error])
        if not any(row.framed == _DAMAGED or (row.match and row.match.holds(_DAMAGED)) for row in seen.read):
            break
    else:
        raise NotApplicable("it gives the file's audio without reading the file")
    said += [f"{error} {error!r} {error.__cause__} {error.__context__}" for error in seen.errors]
    if path.stem in "".join(said):
        return
    expect(not seen.errors, f"it raises {refusal(seen.errors[0]) if seen.errors else ''}, without the file's name")
    if len(corpus) - 1 > len({*seen.recordings} - {None, _DAMAGED}):
        raise NotApplicable("it may never have come to the file")
    raise Violation(f"it gives {len(seen.read)} items from the {len(corpus)} files, and nothing names the damaged one")


def _damage(path: Path) -> None:
    # Not text or random bytes, in which FFmpeg may find a format and decode noise.
    path.write_bytes(path.read_bytes()[:20])


@contextlib.contextmanager
def _listening() -> Iterator[list[str]]:
    """Gives a list that holds, after the block, what was warned of, logged or printed in it."""
    said: list[str] = []
    with tempfile.TemporaryFile("w+", errors="replace") as output, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        handler = logging.StreamHandler(output)
        logging.root.addHandler(handler)
        # By descriptor, since loggers keep the streams that they were made with.
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        for descriptor in saved:
            os.dup2(output.fileno(), descriptor)
        try:
            yield said
        finally:
            for stream in sys.stdout, sys.stderr:
                stream.flush()
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)
            logging.root.removeHandler(handler)
        output.seek(0)
        said += [output.read(), *(str(warning.message) for warning in caught)]

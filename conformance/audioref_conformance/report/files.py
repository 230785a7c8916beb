"""Output files. Each is whole or absent, and replaces only an earlier output of its own format."""

import contextlib
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from audioref_conformance.engine.errors import UsageError


@dataclass(frozen=True)
class Format:
    """``opening`` is a pattern for the start of every such file, whichever release wrote it."""

    name: str
    opening: bytes


RESULTS = Format("the JSON results of an earlier run", rb'\{\s*"schema":\s*\d+,\s*"environment":')
TIMINGS = Format("the JSON of an earlier benchmark", rb'\{\s*"machine_info":')
JUNIT = Format("audioref's JUnit XML", rb'<\?xml[^>]*>\s*<testsuites name="audioref"')
HTML = Format("audioref's HTML page", rb"<!doctype html>\s*(<(html|head|meta)\b[^>]*>\s*)*<title>audioref")
MARKDOWN = Format("audioref's Markdown report", rb"## Conformance\s+\*\*|## Benchmarks\s+Times are medians")
TARGET = Format("a target that a rehearsal wrote", rb'"""Written by `audioref rehearse --write-targets`')

Output = tuple[Path | None, Format]


def check_outputs(outputs: Iterable[Output], inputs: Iterable[Path | None] = ()) -> None:
    """Find out now, and not after the checks have run. A path of None stands for an option that wasn't given."""
    taken = list(inputs)
    for path, form in outputs:
        if path:
            check_writable(path, taken)
            _check_replaceable(path, form)
            taken.append(path)


def check_writable(path: Path, taken: Iterable[Path | None] = ()) -> None:
    with explain_write_errors(path):
        if path.is_dir():
            raise UsageError(f"can't write {path}: it is a folder")
        if is_stream(path):
            return
        if os.path.realpath(path) in {os.path.realpath(other) for other in taken if other}:
            raise UsageError(f"can't write {path}: this command already reads or writes that file")
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"can't write {path}: it is read-only")
        with _draft_of(path):
            pass


def write_output(path: Path, form: Format, text: str) -> None:
    # Again, since a file may have appeared there during the run.
    _check_replaceable(path, form)
    write_whole(path, text)


def write_whole(path: Path, text: str) -> None:
    """Adds to a stream. Replaces a file in one step, and keeps its mode."""
    data = text.encode(errors="backslashreplace")
    with explain_write_errors(path):
        if (descriptor := _open_descriptor(path)) is not None:
            sys.stdout.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif is_stream(path):
            path.write_bytes(data)
        else:
            with _draft_of(path) as draft:
                draft.write_bytes(data)
                draft.replace(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """A pipe, a device, or a file that the shell opened for us, such as /dev/stdout under ``>> log``."""
    return path.exists() and (not path.is_file() or _open_descriptor(path) is not None)


@contextlib.contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (FileExistsError, FileNotFoundError, NotADirectoryError):
        raise UsageError(f"can't write {path}: {path.parent} is no folder that takes files") from None
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from None


def _check_replaceable(path: Path, form: Format) -> None:
    with explain_write_errors(path):
        if not path.exists() or is_stream(path):
            return
        with path.open("rb") as file:
            start = file.read(4096)
    if start.strip() and not re.match(form.opening, start):
        raise UsageError(
            f"won't replace {path}, which is not {form.name}. "
            "The word after the option names the file to write: choose another name, or delete that file."
        )


def _open_descriptor(path: Path) -> int | None:
    """Writing through the descriptor keeps the shell's position in the file; opening the path anew would not."""
    if path.parent == Path("/dev/fd") and path.name.isdecimal():
        return int(path.name)
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = Path(os.path.realpath(path)).with_name(f".audioref-{uuid.uuid4().hex}.part")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()

"""Output files, which are whole or absent."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from audioref_conformance.engine.errors import UsageError


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Find out now, and not after the checks have run."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.is_dir():
            raise UsageError(f"can't write {path}: it is a folder")
        if _is_stream(path):
            continue
        if path.resolve() in taken:
            raise UsageError(f"can't write {path}: this command already reads or writes that file")
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"can't write {path}: it is read-only")
        taken.add(path.resolve())
        with _draft_of(path) as draft:
            draft.touch()


def write_whole(path: Path, text: str) -> None:
    data = text.encode(errors="backslashreplace")
    if _is_stream(path):
        path.write_bytes(data)
        return
    with _draft_of(path) as draft:
        draft.write_bytes(data)
        draft.replace(path.resolve())


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which a rename must not replace."""
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = path.resolve().with_name(f".audioref-{uuid.uuid4().hex}.part")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        yield draft
    except (FileExistsError, FileNotFoundError, NotADirectoryError):
        raise UsageError(f"can't write {path}: {path.parent} is no folder that takes files") from None
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()

"""The recordings that a folder, a list file or an iterable of paths names."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from audioref.datasets.folders import find_recordings, sound_in
from audioref.datasets.text_files import read_text

PathLike = str | os.PathLike[str]

_SUFFIX = r"\.[A-Za-z]\w{1,4}"
# A line's path is in quotation marks, or ends at the suffix before a comma, semicolon or space.
_QUOTED_PATH = re.compile(r"""(["'])(?P<path>(?:(?!\1).|\1\1)*)\1\s*(?:[,;|\t ]|$)""")
_END_OF_PATH = re.compile(rf"{_SUFFIX}(?=[,;\s])")


def list_recordings(
    source: PathLike | Iterable[PathLike], audio_root: PathLike | None, encoding: str | None = None
) -> list[str]:
    """Absolute paths, at least one. ``encoding`` is that of a list file."""
    if not isinstance(source, str | os.PathLike):
        paths = _check_paths(source)
    elif os.path.isdir(source):
        paths = list(find_recordings(os.path.abspath(source)))
    elif os.path.isfile(source) and sound_in(Path(source)):
        paths = [os.path.abspath(source)]
    else:
        audio_root = os.path.dirname(source) if audio_root is None else audio_root
        paths = _read_list(os.fspath(source), os.fspath(audio_root), encoding)
    if not paths:
        raise ValueError(f"source holds no recordings: {source}")
    return [os.path.abspath(os.path.join(audio_root or "", path)) for path in paths]


def _check_paths(source: Iterable[PathLike]) -> list[PathLike]:
    if not isinstance(source, Iterable):
        raise TypeError(f"source must be a folder, a list file or paths, got {source!r}")
    paths = list(source)
    for index, path in enumerate(paths):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"source[{index}] must be a path, got {path!r}")
    return paths


def _read_list(path: str, root: str, encoding: str | None) -> list[PathLike]:
    text = read_text(path, encoding)
    names: list[PathLike] = []
    first_title = None
    # Not splitlines(): it also breaks at characters that transcripts may hold.
    for number, line in enumerate(text.split("\n"), 1):
        name = _path_in(line.strip(), root)
        if not name:
            continue
        has_other_cells = re.search(r"[,;]\S", name) and not _QUOTED_PATH.match(line.strip())
        has_suffix = re.search(rf"{_SUFFIX}$", name)
        if (has_suffix and not has_other_cells) or os.path.isfile(os.path.join(root, name)):
            names.append(name)
        elif names or has_suffix or "/" in name:
            raise _not_a_path(path, number, name)
        else:  # a title or a header, if paths follow
            first_title = first_title or (number, name)
    if first_title and not names:
        raise _not_a_path(path, *first_title)
    return names


def _path_in(line: str, root: str) -> str:
    """The path that ``line`` begins with, or "" for a blank row or a comment."""
    written = _first_cell(line)
    if quoted := _QUOTED_PATH.match(line):
        quote = quoted[1]
        readings = [_first_cell(quoted["path"].replace(2 * quote, quote))]
    else:
        readings = [written[: end.end()] for end in _END_OF_PATH.finditer(written)] or [written.rstrip(",; ")]
    readings = [reading.replace("\\", "/") for reading in readings]
    # A file's own name may hold any of these signs, so the longest reading that exists wins.
    if readings != [written] or written.startswith("#"):
        for name in (written, written.replace("\\", "/"), *reversed(readings)):
            if os.path.isfile(os.path.join(root, name)):
                return name
    return "" if readings[0].startswith("#") else readings[0]


def _first_cell(line: str) -> str:
    return re.split(r"[|\t]", line, maxsplit=1)[0].strip()


def _not_a_path(path: str, line: int, name: str) -> ValueError:
    return ValueError(
        f"{path}, line {line}: {name!r} is no file; "
        "each line must begin with a recording's path, suffix included, or with '#'"
    )

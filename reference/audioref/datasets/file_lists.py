"""The recordings that a folder, a list file or an iterable of paths names."""

import codecs
import os
import re
from collections.abc import Iterable

PathLike = str | os.PathLike[str]

_SNIFFED_BYTES = 4096
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def list_recordings(source: PathLike | Iterable[PathLike], audio_root: PathLike | None) -> list[str]:
    """Absolute paths, at least one. The files themselves are not opened."""
    if not isinstance(source, str | os.PathLike):
        paths = _check_paths(source)
    elif os.path.isdir(source):
        from audioref.datasets.audio import find_recordings

        paths = list(find_recordings(os.path.abspath(source)))
    else:
        paths = _read_list(source)
        audio_root = os.path.dirname(source) if audio_root is None else audio_root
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


def _read_list(path: PathLike) -> list[PathLike]:
    with open(path, "rb") as file:
        data = file.read(_SNIFFED_BYTES)
        is_utf16 = data.startswith(_UTF16_MARKS)
        if b"\0" in data and not is_utf16:  # every audio header holds a zero byte, and no text does
            return [os.path.abspath(path)]
        data += file.read()
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: a list file must be UTF-8 or UTF-16 text") from None
    # Not splitlines(): it also breaks at characters that transcripts may hold.
    names = [re.split(r"[|\t]", line.strip(), maxsplit=1)[0].strip() for line in re.split(r"[\r\n]", text)]
    return [name for name in names if name and not name.startswith("#")]

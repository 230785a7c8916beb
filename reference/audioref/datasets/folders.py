"""The recordings in a folder. A usual suffix marks one; any other file is told by its first bytes."""

import os
import re
from pathlib import Path
from typing import Literal, NoReturn

__all__ = ["find_recordings"]

# Some, such as WMA, can't be read. They are items all the same, so that an error names them.
_AUDIO_SUFFIXES = re.compile(
    r"\.(aac|ac3|aif[cf]?|amr|ape|au|bwf|caf|flac|m4[ab]|mka|mp[23]|og[ag]|opus|rf64|sph|spx|tta|voc|w64|wave?|web[am]"
    r"|wma|wv)"
)
# Corpora hold these by the million, so they are not opened.
_COMPANION_SUFFIXES = re.compile(r"\.(csv|jpe?g|jsonl?|lab|md|midi?|np[yz]|phn|pkl|png|pth?|textgrid|tsv|txt|wrd|xml)")
_LEFTOVER = re.compile(r".*(\.(bak|crdownload|orig|part|tmp)|~)", re.IGNORECASE)
_SYSTEM_FOLDERS = {"lost+found", "System Volume Information", "$RECYCLE.BIN"}

_AUDIO_START = re.compile(
    rb"(RIF[FX]|RF64|BW64)....WAVE|riff\x2e\x91|FORM....(AIF[FC]|8SVX|16SV)|\.snd|caff|NIST_1A|fLaC|wvpk|"
    rb"ID3[\x02-\x04]",
    re.DOTALL,
)
# MP4, Matroska, Ogg, AVI, ASF, FLV and MPEG streams may hold sound, pictures or both.
_CONTAINER_START = re.compile(
    rb"....ftyp|\x1a\x45\xdf\xa3|OggS|RIFF....AVI |\x30\x26\xb2\x75|FLV\x01"
    rb"|\0\0\x01\xba|G.{187}G.{187}G|\xff[\xe2-\xfd]",
    re.DOTALL,
)


def find_recordings(folder: str | os.PathLike[str]) -> list[Path]:
    """The recordings in and below ``folder``, sorted. Hidden files and folders, and backup copies, are left out.

    Raises:
        OSError: A subfolder can't be read, or a link leads nowhere.
        ValueError: There is a video with sound, which may be data or the source of the recordings beside it.
    """
    root = Path(folder)
    if not root.is_dir():
        raise (NotADirectoryError if root.exists() else FileNotFoundError)(f"{root} is not a folder")
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(root, onerror=_refuse_unreadable, followlinks=True):
        # Corpora are often assembled from links; one that points at its own parent must not loop.
        real_parent = os.path.realpath(parent)
        if real_parent in visited:
            folders.clear()
            continue
        visited.add(real_parent)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SYSTEM_FOLDERS)
        paths = (Path(parent, name) for name in names if not name.startswith(".") and not _LEFTOVER.fullmatch(name))
        found += filter(_is_recording, paths)
    return sorted(found)


def sound_in(path: Path) -> Literal["recording", "video"] | None:
    """What sort of file with sound ``path`` is, if any."""
    suffix = path.suffix.lower()
    if _AUDIO_SUFFIXES.fullmatch(suffix):
        return "recording"
    if _COMPANION_SUFFIXES.fullmatch(suffix):
        return None
    if path.is_symlink() and not path.exists():
        raise FileNotFoundError(
            f"{path} is a link to {os.readlink(path)}, which is missing and may hold recordings; "
            "restore that, or remove the link"
        )
    if not path.is_file():  # opening a pipe would wait for ever
        return None
    with path.open("rb") as file:
        start = file.read(512)
    if _AUDIO_START.match(start):
        return "recording"
    return _sound_in_container(path) if _CONTAINER_START.match(start) else None


def _is_recording(path: Path) -> bool:
    sort = sound_in(path)
    if sort == "video":
        raise ValueError(
            f"{path} is a video with sound, which may be data or the source of other recordings; "
            "pass the paths that you want, such as sorted(Path(folder).rglob('*.wav'))"
        )
    return sort == "recording"


def _sound_in_container(path: Path) -> Literal["recording", "video"] | None:
    import av

    from audioref.datasets.decoding.stream import ANY_TAGS

    try:
        with path.open("rb") as file, av.open(file, **ANY_TAGS) as container:
            if not any(stream.sample_rate for stream in container.streams.audio):
                return None
            cover = av.stream.Disposition.attached_pic
            return "video" if any(cover not in video.disposition for video in container.streams.video) else "recording"
    except av.FFmpegError:
        return None


def _refuse_unreadable(error: OSError) -> NoReturn:
    raise type(error)(
        f"{error.filename} can't be searched for recordings: {error.strerror}; "
        "make it readable, or pass the paths that you want"
    ) from None

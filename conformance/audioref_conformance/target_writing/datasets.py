"""Fits a dataset to the kind ``dataset``: puts the suite's files in the argument that named the run's own."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import soundfile

from audioref_conformance.rehearsal.events import Heard
from audioref_conformance.rehearsal.parts import Dataset
from audioref_conformance.rehearsal.values import Made, Missing, Name, code, setting, values_in
from audioref_conformance.target_writing.evidence import Evidence, recipe_of
from audioref_conformance.target_writing.source import HELPERS, Adapter, Unfit

_PATH = re.compile(r"[^\s|,;\"']+\.(?:wav|flac|mp3|ogg|opus|m4a)\b", re.IGNORECASE)
_NUMBER = re.compile(r"\d+\.?\d*")
_LARGEST_LIST_FILE = 2**29


def fit(part: Dataset, adapter: Adapter, evidence: Evidence) -> None:
    recipe, heard = recipe_of(part), evidence.heard.get(part.loader, [])
    adapter.body = [code("return {}", recipe)]
    if not heard:
        raise Unfit("it wasn't seen to read a recording")
    changed = _with_other_files(recipe, {each.path for each in heard})
    if changed == recipe:
        raise Unfit("none of its arguments is a list of its recordings, their folder, or a file of their whole paths")
    adapter.body = [code("return {}", changed)]

    rate, infos = _rate(recipe, heard), [soundfile.info(path) for path in {each.path for each in heard}]
    adapter.traits = {
        "sample_rate": rate,
        "resamples": any(info.samplerate != rate for info in infos),
        "stereo": any(info.channels > 1 for info in infos),
        "silence": False,
    }
    if all(info.format == "FLAC" for info in infos):
        adapter.traits["format"] = "flac"
    adapter.remark = (
        "Set resamples, stereo or silence to True if other files of yours have another rate, two channels or silence."
    )

    hop, bands = setting(recipe, "hop_length"), setting(recipe, "n_mels")
    if hop and bands:
        dataset = evidence.subject(adapter)(sorted(each.path for each in heard))
        item = dataset[0] if hasattr(type(dataset), "__len__") else next(iter(dataset))
        for key, value in item.items() if isinstance(item, Mapping) else enumerate(item):
            if bands in (shape := getattr(value, "shape", ()))[-2:] and len(shape) > 1:
                adapter.traits |= {"features": key, "hop_length": hop}
                break


def _rate(recipe: Made, heard: list[Heard]) -> int:
    unchanged = {each.rate for each in heard if each.verbatim and each.rate}
    if rate := setting(recipe, "sample_rate") or (len(unchanged) == 1 and unchanged.pop()):
        return int(rate)
    raise Unfit("neither its arguments nor its batches show its sample rate")


def _with_other_files(value: Any, heard: set[str]) -> Any:
    """``value``, with the adapter's ``paths`` wherever it leads to the recordings that were ``heard``."""
    if isinstance(value, str):
        return _for_path(value, heard)
    if isinstance(value, Made):
        args, kwargs = (_with_other_files(each, heard) for each in (value.args, value.kwargs))
        return Made(value.maker, args, kwargs, value.defaults)
    if isinstance(value, dict):
        return {key: _with_other_files(each, heard) for key, each in value.items()}
    entries = value.start if isinstance(value, Missing) else value if isinstance(value, list | tuple) else ()
    if entries and not isinstance(value, tuple) and (rows := _for_rows(entries[0])):
        return rows
    if isinstance(value, list | tuple):
        changed = [_with_other_files(each, heard) for each in value]
        replaced = [new for old, new in zip(value, changed, strict=True) if new != old]
        # Of several folders or lists, one is enough, and the others would bring in files that aren't the suite's.
        return type(value)(replaced[:1] if replaced and all(type(each) is str for each in value) else changed)
    return value


def _for_path(path: str, heard: set[str]) -> Any:
    if os.path.isdir(path) and any(Path(each).is_relative_to(os.path.realpath(path)) for each in heard):
        return code("str(Path(paths[0]).parent)")
    if not os.path.isfile(path) or _is_recording(path) or os.path.getsize(path) > _LARGEST_LIST_FILE:
        return path
    lines, names = Path(path).read_text("utf-8", "replace").splitlines(), {Path(each).name for each in heard}
    for line in lines:
        found = list(_PATH.finditer(line))
        if len(found) == 1 and Path(found[0][0]).name in names and os.path.realpath(found[0][0]) in heard:
            before, after = line[: found[0].start()], line[found[0].end() :]
            _refuse_lengths(found[0][0], [float(number) for number in _NUMBER.findall(f"{before} {after}")])
            row = code("{} + " * bool(before) + "path" + " + {}" * bool(after), *filter(None, (before, after)))
            rows = code("[{} for path in paths]", row) if before or after else code("paths")
            rows = rows if _PATH.search(lines[0]) else code("[{}, *{}]", lines[0], rows)
            return Made(Name(HELPERS, "listing"), (rows, Path(path).name))
    return path


def _for_rows(first: Any) -> Any:
    """For a list whose entries each name one recording, alone or among other fields."""
    paths = [each for each in values_in(first) if _is_recording(each)]
    if len(paths) != 1:
        return None
    _refuse_lengths(paths[0], [each for each in values_in(first) if type(each) in (int, float)])
    return code("list(paths)") if first == paths[0] else code("[{} for path in paths]", _swapped(first, paths[0]))


def _swapped(value: Any, path: str) -> Any:
    if isinstance(value, Made):
        return Made(value.maker, _swapped(value.args, path), _swapped(value.kwargs, path))
    if isinstance(value, dict):
        return {key: _swapped(each, path) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_swapped(each, path) for each in value)
    return code("path") if value == path else value


def _is_recording(value: Any) -> bool:
    return isinstance(value, str) and bool(_PATH.fullmatch(f"x{Path(value).suffix}")) and os.path.isfile(value)


def _refuse_lengths(path: str, numbers: list[float]) -> None:
    """Every row is a copy of one, so a length in it would be wrong for the other files."""
    info = soundfile.info(path)
    lengths = info.duration, 1000 * info.duration, info.frames
    if any(abs(number - length) < 0.05 * length for number in numbers for length in lengths):
        raise Unfit("its list gives each recording's length: write rows with the length of each of `paths`")

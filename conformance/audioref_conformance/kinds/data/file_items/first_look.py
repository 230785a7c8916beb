"""Learns from a first few items what a subject is like: where its fields are, and which files it reads and crops."""

import itertools
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from audioref_conformance.kinds.data.file_items.fields import (
    Field,
    as_array,
    as_wave,
    leaves,
    list_fields,
    pick,
    show,
    split_rows,
)
from audioref_conformance.kinds.data.file_items.rows import Fields, FileRow, read_name
from audioref_conformance.kinds.data.file_items.traits import FileItemTrial
from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable
from audioref_conformance.traces.corpus.files import Corpus, corpus_of, even_takes
from audioref_conformance.traces.corpus.matching import FEWEST_SAMPLES, Match, find

T = TypeVar("T")
# Gives the first few items, or batches, of a subject that is built over the corpus.
Sample = Callable[[Corpus], list[Any]]

# Tried in turn, since a subject may filter its files by duration.
_SECONDS = (2.5, 6.5, 16.0, 0.9, 35.0)
_LONG_SECONDS = 12.0
_MOST_SECONDS = 20.0


@dataclass(frozen=True)
class ItemFormat:
    """What a subject is like.

    Attributes:
        samples: The length of a file that it reads, and crops if it crops any.
        crop: The length of the audio that it makes of such a file, if that is fixed and shorter.
    """

    fields: Fields
    samples: int
    crop: int | None

    def need_audio(self) -> None:
        if self.fields.audio is None:
            raise NotApplicable("no field holds audio that can be traced to its file")


def find_format(trial: FileItemTrial, sample: Sample, files: int, declared: Fields) -> ItemFormat:
    """Raises ``AdapterError`` if nothing comes, or if what comes can't be identified."""
    traits, rate = trial.traits, trial.traits.sample_rate
    corpus, holders = _first_sample(trial, sample, files)
    fields = replace(_find_fields(corpus, holders, declared), hop=traits.hop_length, layout=traits.features_layout)
    if fields.audio is None:
        fields = _with_frames(corpus, holders, fields)
    if fields.audio is None and fields.name is None and not fields.traces_frames:
        raise AdapterError(
            "its items can't be identified: no field holds the audio or the name of a file in `paths`. Does the "
            "adapter build it over `paths`? If it gives only features, declare `features` and `hop_length` (they are "
            "traced if they span about 32,000 samples), or label each file with its index in `paths` and declare that "
            f"as `name`. The fields are: {list_fields(holders[0])}"
        )
    rows = [row for holder in holders for row in fields.rows(corpus, holder)]
    item_format = ItemFormat(fields, corpus.takes[0].samples, _crop(rows, corpus))
    if traits.seconds or fields.audio is None or (item_format.crop and item_format.crop < 0.75 * item_format.samples):
        return item_format
    # It pads such files or takes them whole, but may crop longer ones.
    width = statistics.median(row.samples for row in rows)
    is_whole = item_format.crop is None and width < 1.25 * item_format.samples
    samples = round(_LONG_SECONDS * rate if is_whole else min(1.5 * width, _MOST_SECONDS * rate))
    trial.step(f"files of {samples / rate:.3g} s")
    longer = corpus_of(trial, even_takes(files, samples))
    try:
        rows = [row for holder in sample(longer) for row in fields.rows(longer, holder)]
    except Exception:
        return item_format
    return ItemFormat(fields, samples, crop) if (crop := _crop(rows, longer)) else item_format


def _first_sample(trial: FileItemTrial, sample: Sample, files: int) -> tuple[Corpus, list[Any]]:
    traits, errors = trial.traits, []
    durations = [traits.seconds] if traits.seconds else [max(each, 1.25 * traits.shortest) for each in _SECONDS]
    for seconds in dict.fromkeys(durations):
        trial.begin(f"{files} mono files of {seconds:g} s at {traits.sample_rate} Hz")
        corpus = corpus_of(trial, even_takes(files, round(seconds * traits.sample_rate)))
        try:
            if holders := [holder for holder in sample(corpus) if holder is not None]:
                return corpus, holders
        except Exception as error:
            # No other length mends a library of the wrong release.
            if isinstance(error, ImportError | NameError) or re.search(r"module '\S+' has no attribute", str(error)):
                raise
            errors.append(error)
    if errors:
        raise errors[0]
    tried = ", ".join(f"{seconds:g}" for seconds in durations)
    raise AdapterError(
        f"nothing comes from {files} files of {tried} s. If it filters by duration, declare `seconds`; "
        "if it drops a batch that isn't full, pass `batch_size` on, or declare it"
    )


def _crop(rows: list[FileRow], corpus: Corpus) -> int | None:
    widths = {row.samples for row in rows}
    # A whole file may lose a few frames at its end.
    return min(widths) if len(widths) == 1 and 0 < min(widths) < 0.95 * corpus.takes[0].samples else None


def _find_fields(corpus: Corpus, holders: list[Any], declared: Fields) -> Fields:
    for trait in ("audio", "name", "features", "lengths"):
        if (field := getattr(declared, trait)) is not None:
            pick(holders[0], field, trait)
    paths = [path for path, _ in leaves(holders[0])]
    held = _candidates(declared, "audio", paths, holders, lambda value: _match_in(corpus, value))
    named = _candidates(declared, "name", paths, holders, lambda value: read_name(corpus, value, numbered=False))
    numbered = not named and declared.name is not None
    if numbered:
        named = _candidates(declared, "name", paths, holders, lambda value: read_name(corpus, value, numbered=True))
    if not held and declared.audio is not None:
        declared.rows(corpus, holders[0])  # It says so if the field is no wave at all.
    if not held and named and declared.audio is not None and _is_another_sound(declared, holders[0]):
        raise AdapterError(
            f"audio={show(declared.audio)} holds none of the files in `paths`, or holds them too changed to be traced. "
            f"Leave `audio` out to go by name alone. The fields are: {list_fields(holders[0])}"
        )
    if not held or not named:
        return replace(declared, audio=next(iter(held), None), name=next(iter(named), None), numbered=numbered)
    # Other fields may hold, or name, another recording on purpose, such as a reference of the same speaker.
    shares = {(audio, name): _agreement(held[audio], named[name]) for audio in held for name in named}
    audio, name = max(shares, key=lambda pair: shares[pair])
    is_trusted = shares[audio, name] >= 1 / 3 or (declared.name is not None and not numbered)
    if not is_trusted:
        return replace(declared, audio=next(iter(held)), name=None)
    return replace(declared, audio=audio, name=name, numbered=numbered)


def _with_frames(corpus: Corpus, holders: list[Any], fields: Fields) -> Fields:
    """``fields`` of items that hold no audio, set to trace their features to a file, or else to a place in it."""
    fields = replace(fields, features=_largest_matrix(fields, holders[0])) if fields.features is None else fields
    if fields.features is not None and fields.hop is not None:
        for traces_frames, layout in itertools.product((True, False), (fields.layout, fields.layout[::-1])):
            trying = replace(fields, traces_frames=traces_frames, layout=layout)
            rows = [row for holder in holders for row in trying.rows(corpus, holder)]
            if any(row.framed is not None if traces_frames else row.crop for row in rows):
                return trying
    return fields


def _largest_matrix(fields: Fields, holder: Any) -> Field | None:
    """The field that looks most like frames of features: fractions, with at least 8 on each of two axes."""
    sizes = {}
    for path, value in leaves(holder):
        matrix = as_array(next(iter(split_rows(value)), None) if fields.batched else value)
        if matrix is not None and sum(size >= 8 for size in matrix.shape) == 2 and (matrix != matrix.round()).any():
            sizes[path] = matrix.size
    return max(sizes, key=sizes.__getitem__, default=None)


def _is_another_sound(declared: Fields, holder: Any) -> bool:
    """Silence or NaN in the place of the audio is for the requirements to judge."""
    assert declared.audio is not None
    waves = [as_wave(value) for value in declared.column(holder, declared.audio, "audio")]
    return any(wave is not None and len(wave) and wave.max() > wave.min() for wave in waves)


def _candidates(
    declared: Fields, trait: str, paths: list[Any], holders: list[Any], read: Callable[[Any], T | None]
) -> dict[Field, list[T | None]]:
    """For the declared field, or else for each that there is, the recordings that ``read`` finds in it, if any."""
    found = {}
    for field in paths if getattr(declared, trait) is None else [getattr(declared, trait)]:
        try:
            recordings = [read(value) for holder in holders for value in declared.column(holder, field, trait)]
        except AdapterError:  # Only some items have it.
            continue
        if any(recording is not None for recording in recordings):
            found[field] = recordings
    # A list of a batch's waves has more of them than its first entry has; and then the shallower field wins.
    return dict(sorted(found.items(), key=lambda entry: -round(2 * _identified(entry[1]) / len(holders))))


def _identified(recordings: list[T | None]) -> int:
    return sum(recording is not None for recording in recordings)


def _match_in(corpus: Corpus, value: Any) -> Match | None:
    wave = as_wave(value)
    return find(corpus, wave) if wave is not None and len(wave) >= FEWEST_SAMPLES else None


def _agreement(held: list[Match | None], named: list[int | None]) -> float:
    """The share of the traced waves that hold the recording named, alone or in a mix."""
    if len(held) != len(named):
        return 0
    traced = [(match, name) for match, name in zip(held, named, strict=True) if match]
    return sum(name is not None and match.holds(name) for match, name in traced) / len(traced)

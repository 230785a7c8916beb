"""How much audio, and how much padding, a subject's batches hold."""

import statistics
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from audioref_conformance.kinds.data.file_items.fields import Field, as_array, as_wave, leaves, pick, split_rows
from audioref_conformance.kinds.data.file_items.traits import FileItemTraits
from audioref_conformance.traces.corpus.matching import sounding

# Where no field is declared: a wave is at least this long, and has no more channels than this.
_FEWEST_SAMPLES, _MOST_CHANNELS = 1000, 8


class Contents(NamedTuple):
    """The seconds of audio in a mean batch, without padding; and the padding's share of all samples."""

    seconds: float
    padding: float


def contents(batches: Iterable[Any], traits: FileItemTraits, collated: bool) -> Contents | None:
    """None if no audio is found. Unless ``collated``, a batch is a list of items, which would be padded alike."""
    real, padded = [], []
    for batch in filter(lambda batch: batch is not None, batches):
        holders = [batch] if collated else [item for item in batch if item is not None]
        rows = [row for holder in holders for row in _rows(holder, traits, collated)]
        if rows:
            real.append(sum(length for length, _ in rows))
            padded.append(len(rows) * max(width for _, width in rows))
    if not sum(padded):
        return None
    return Contents(statistics.mean(real) / traits.sample_rate, 1 - sum(real) / sum(padded))


def _rows(holder: Any, traits: FileItemTraits, collated: bool) -> list[tuple[float, float]]:
    """The real samples of each row, and those with its padding."""

    def column(field: Field, trait: str) -> list[Any]:
        value = pick(holder, field, trait)
        return split_rows(value) if collated else [value]

    audio = _find_audio(holder, collated) if traits.audio is None else traits.audio
    if audio is not None:
        waves = [wave for wave in map(as_wave, column(audio, "audio")) if wave is not None]
        rows = [(float(len(sounding(wave))), float(len(wave))) for wave in waves]
    elif traits.features is not None and traits.hop_length:
        axis = -1 if traits.features_layout == "CT" else -2
        widths = [np.shape(row)[axis] * traits.hop_length for row in column(traits.features, "features")]
        rows = [(width, width) for width in widths]
    else:
        return []
    if (field := getattr(traits, "lengths", None)) is not None and rows:
        lengths = [as_array(value) for value in column(field, "lengths")]
        numbers = [length.item() for length in lengths if length is not None and length.size == 1]
        if len(numbers) == len(rows) and max(numbers) > 0:
            # Lengths come in any unit, so the longest row gives the scale.
            longest = max(length for length, _ in rows)
            return [(longest * number / max(numbers), width) for number, (_, width) in zip(numbers, rows, strict=True)]
    return rows


def _find_audio(holder: Any, collated: bool) -> Field | None:
    """The field with the longest wave. Real recordings, unlike the made ones, can't be told by their content."""
    lengths = {}
    for path, value in leaves(holder):
        rows = split_rows(value) if collated else [value]
        array = as_array(rows[0]) if rows else None
        if array is not None and array.ndim and array.size <= _MOST_CHANNELS * max(array.shape):
            is_mask = array.size > 0 and array.min() >= 0
            lengths[path] = (not is_mask, max(array.shape))
    long_enough = [path for path, (_, length) in lengths.items() if length >= _FEWEST_SAMPLES]
    return max(long_enough, key=lambda path: lengths[path], default=None)

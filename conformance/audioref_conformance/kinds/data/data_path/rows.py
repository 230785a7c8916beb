"""Reads an item, or each row of a batch, back into the recording that it holds and the one that it names."""

import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from audioref_conformance.kinds.data.data_path.corpus import Corpus
from audioref_conformance.kinds.data.data_path.fields import (
    Field,
    as_array,
    as_wave,
    list_fields,
    pick,
    show,
    split_rows,
)
from audioref_conformance.kinds.data.data_path.levels import as_matrix
from audioref_conformance.kinds.data.data_path.matching import Match, find, sounding
from audioref_conformance.kinds.data.data_path.tracing import changing, trace
from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, brief, expect


@dataclass(frozen=True)
class Row:
    """What an item or a row shows.

    Attributes:
        match: Where its audio comes from, if that is proven.
        named: The recording that it names.
        samples: The length of its audio.
        sounding: The samples between the padding; or the frames, if it has only those.
        wave: Its audio (n,), if that was asked to be kept. So too ``features``.
        length: Its value in the field ``lengths``.
        framed: The recording that its features come from, if it has no audio and that is proven.
    """

    match: Match | None
    named: int | None
    samples: int = 0
    sounding: range = range(0)
    wave: np.ndarray | None = None
    features: np.ndarray | None = None
    length: float | None = None
    framed: int | None = None

    @property
    def recording(self) -> int | None:
        """By its audio, unless that is unknown or a mix; then by its name; then by its frames."""
        if self.match is None or self.match.others:
            return self.framed if self.named is None else self.named
        return self.match.recording

    @property
    def is_misnamed(self) -> bool:
        if self.named is None:
            return False
        return not self.match.holds(self.named) if self.match else self.framed not in (None, self.named)

    @property
    def held(self) -> int | None:
        """By its audio or its frames, whatever it names."""
        return self.match.recording if self.match else self.framed


@dataclass(frozen=True)
class Fields:
    """Where things are in a subject's items, or with ``batched`` in its batches.

    Attributes:
        numbered: Whether ``name`` holds indices into ``paths``, and not texts.
        frames: The hop and the layout of ``features``, if they are traced to a recording in the place of audio.
    """

    batched: bool
    audio: Field | None = None
    name: Field | None = None
    numbered: bool = False
    features: Field | None = None
    lengths: Field | None = None
    frames: tuple[int, str] | None = None

    def rows(self, corpus: Corpus, holder: Any, keep: bool = False) -> list[Row]:
        """None, which stands for what was skipped, has no rows."""
        if holder is None:
            return []
        wanted = {"audio": self.audio, "name": self.name}
        wanted |= {"features": self.features, "lengths": self.lengths} if keep else {}
        wanted |= {"features": self.features} if self.frames else {}
        columns = {trait: self.column(holder, field, trait) for trait, field in wanted.items() if field is not None}
        sizes = {trait: len(column) for trait, column in columns.items()}
        expect(len(set(sizes.values())) == 1, f"the fields of a batch have different numbers of rows: {sizes}")
        cells = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return [self._row(corpus, row, holder, keep) for row in cells]

    def column(self, holder: Any, field: Field, trait: str) -> list[Any]:
        value = pick(holder, field, trait)
        return split_rows(value) if self.batched else [value]

    def _row(self, corpus: Corpus, cells: dict[str, Any], holder: Any, keep: bool) -> Row:
        named = read_name(corpus, cells.get("name"), self.numbered)
        if self.frames and (features := as_matrix(as_array(cells["features"]), self.frames[1])) is not None:
            framed, length = trace(corpus.takes, features, self.frames[0]), _length(cells.get("lengths"))
            return Row(None, named, sounding=changing(features), length=length, framed=framed)
        if self.audio is None or cells["audio"] is None:
            return Row(None, named)
        if (wave := as_wave(cells["audio"])) is None:
            found = f"audio={show(self.audio)} holds {brief(cells['audio'])}, which is no wave"
            raise AdapterError(f"{found}. The fields are: {list_fields(holder)}")
        kept = (wave, as_array(cells.get("features")), _length(cells.get("lengths"))) if keep else ()
        return Row(find(corpus, wave, named), named, len(wave), sounding(wave), *kept)


def has_mixes(rows: Sequence[Row]) -> bool:
    """Whether any row holds several recordings, mixed or joined."""
    return any(row.match and row.match.others for row in rows)


def misnamed(rows: Sequence[Row]) -> list[Row]:
    """None where recordings are mixed on purpose, since a mix may leave nothing of the one that it names."""
    if has_mixes(rows):
        return []
    return [row for row in rows if row.is_misnamed]


def misnaming(corpus: Corpus, row: Row) -> str:
    assert row.held is not None
    assert row.named is not None
    what = "audio" if row.match else "frames"
    return f"names {corpus.name(row.named)} but holds the {what} of {corpus.name(row.held)}"


def need_clear_frames(rows: Sequence[Row]) -> None:
    """Frames don't show a mix as audio does. But where files are mixed, some rows follow neither."""
    if any(row.framed is None for row in rows):
        raise NotApplicable("it gives no audio, and some of its frames can't be traced to one file")


def read_name(corpus: Corpus, value: Any, numbered: bool) -> int | None:
    if numbered:
        if (label := as_array(value)) is not None and label.ndim == 1 and label.size > 1:  # One-hot.
            value = label.argmax() if np.count_nonzero(label == label.max()) == 1 else None
        number = value.item() if isinstance(value, torch.Tensor | np.ndarray) and sum(value.shape) <= 1 else value
        return int(number) if isinstance(number, numbers.Integral) and 0 <= int(number) < len(corpus) else None
    return corpus.named_in(str(value)) if isinstance(value, str | bytes | os.PathLike) else None


def _length(value: Any) -> float | None:
    """A number as it is; of a mask, how many places are like the first."""
    if (array := as_array(value)) is None or array.size == 0:
        return None
    return float(array.item()) if array.size == 1 else float((array == array.flat[0]).sum())

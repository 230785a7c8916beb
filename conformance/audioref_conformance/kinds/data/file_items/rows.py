"""Reads an item, or each row of a batch, back into the recording that it holds and the one that it names."""

import math
import numbers
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from audioref_conformance.kinds.data.file_items.fields import (
    Field,
    as_array,
    as_wave,
    list_fields,
    pick,
    show,
    split_rows,
)
from audioref_conformance.kinds.toolkit import AdapterError, NotApplicable, brief, expect
from audioref_conformance.traces import Row, Source
from audioref_conformance.traces.corpus.files import Corpus
from audioref_conformance.traces.corpus.frames import as_matrix, changing, locate, masks
from audioref_conformance.traces.corpus.matching import Match, find, sounding

_CROPS = "the generator that places the crops"
_GAIN = Source("the generator that sets the gain", error=0.02)  # in nepers
_SPEED = Source("the generator that sets the speed", error=0.003)
_NOISE = Source("the generator of the added noise")
_SNR = Source("the generator that sets the signal-to-noise ratio", error=0.25)  # in dB
_MASKS = Source("the generator that masks frames"), Source("the generator that masks bands")


class Crop(NamedTuple):
    """The part of a recording that a row holds, in its samples: with padding, and ``sounding`` without."""

    recording: int
    start: int
    samples: float
    sounding: int
    error: int = 0


@dataclass(frozen=True)
class FileRow(Row):
    """What an item or a row shows. Its ``item`` is its recording: by its audio, or else its name, or else its frames.

    Attributes:
        match: Where its audio comes from, if that is proven.
        named: The recording that it names.
        samples: The length of its audio.
        sounding: The samples between the padding; or the frames, if it has only those.
        wave: Its audio (n,), if that was asked to be kept. So too ``features``.
        length: Its value in the field ``lengths``.
        framed: The recording that its features come from, if it has no audio and that is proven.
    """

    match: Match | None = None
    named: int | None = None
    crop: Crop | None = None
    samples: int = 0
    sounding: range = range(0)
    wave: np.ndarray | None = None
    features: np.ndarray | None = None
    length: float | None = None
    framed: int | None = None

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
        hop: The samples for each frame of ``features``, whose axes are ``layout``.
        traces_frames: Whether those are traced to a recording, in the place of audio.
    """

    batched: bool
    audio: Field | None = None
    name: Field | None = None
    numbered: bool = False
    features: Field | None = None
    lengths: Field | None = None
    hop: int | None = None
    layout: str = "CT"
    traces_frames: bool = False

    def rows(self, corpus: Corpus, holder: Any, keep: bool = False) -> list[FileRow]:
        """None, which stands for what was skipped, has no rows."""
        if holder is None:
            return []
        wanted = {"audio": self.audio, "name": self.name, "features": self.features}
        wanted |= {"lengths": self.lengths} if keep else {}
        columns = {trait: self.column(holder, field, trait) for trait, field in wanted.items() if field is not None}
        if not (keep or self.traces_frames) and len(set(map(len, columns.values()))) > 1:
            columns.pop("features", None)  # One requirement judges them, and the others can do without.
        sizes = {trait: len(column) for trait, column in columns.items()}
        expect(len(set(sizes.values())) == 1, f"the fields of a batch have different numbers of rows: {sizes}")
        cells = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return [self._row(corpus, row, holder, keep) for row in cells]

    def column(self, holder: Any, field: Field, trait: str) -> list[Any]:
        value = pick(holder, field, trait)
        return split_rows(value) if self.batched else [value]

    def _row(self, corpus: Corpus, cells: dict[str, Any], holder: Any, keep: bool) -> FileRow:
        named, features = read_name(corpus, cells.get("name"), self.numbered), as_array(cells.get("features"))
        matrix = as_matrix(features, self.layout)
        row = FileRow(named, _mask_draws(matrix), named=named, length=_length(cells.get("lengths")))
        row = replace(row, features=features) if keep else row
        if cells.get("audio") is None:
            return row if matrix is None else self._from_frames(corpus, row, matrix)
        if (wave := as_wave(cells["audio"])) is None:
            found = f"audio={show(self.audio or ())} holds {brief(cells['audio'])}, which is no wave"
            raise AdapterError(f"{found}. The fields are: {list_fields(holder)}")
        match = find(corpus, wave, named)
        row = replace(row, match=match, samples=len(wave), sounding=sounding(wave), wave=wave if keep else None)
        if match is None:
            return row
        row = replace(row, draws={**row.draws, **_audio_draws(match)})
        crop = Crop(match.recording, match.start, len(wave) * match.speed, len(row.sounding))
        return row if match.others else replace(row, item=match.recording, crop=crop)

    def _from_frames(self, corpus: Corpus, row: FileRow, matrix: np.ndarray) -> FileRow:
        row = replace(row, sounding=changing(matrix))
        if self.hop is None:
            return row
        if place := locate(corpus.takes, matrix, self.hop) if self.traces_frames else None:
            row = replace(row, item=place.recording if row.named is None else row.named, framed=place.recording)
        elif row.named is None or not (place := locate(corpus.takes, matrix, self.hop, row.named)):
            return row
        # Frames that aren't padded begin and end half a window inside their audio.
        crop = Crop(*place, matrix.shape[1] * self.hop, len(row.sounding) * self.hop, error=4 * self.hop)
        return replace(row, crop=crop, draws={**row.draws, Source(_CROPS, error=self.hop): place.start})


def _audio_draws(match: Match) -> dict[Source, float]:
    gain = math.log(abs(match.gain)) if match.gain else None
    start = match.start if match.speed == 1 else None
    draws = {Source(_CROPS): start, _GAIN: gain, _SPEED: match.speed, _NOISE: match.noise, _SNR: match.snr}
    return {source: draw for source, draw in draws.items() if draw is not None}


def _mask_draws(matrix: np.ndarray | None) -> dict[Source, float]:
    masked = zip(_MASKS, masks(matrix), strict=True) if matrix is not None else ()
    return {source: zlib.crc32(places.tobytes()) for source, places in masked if len(places)}


def has_mixes(rows: Sequence[FileRow]) -> bool:
    """Whether any row holds several recordings, mixed or joined."""
    return any(row.match and row.match.others for row in rows)


def misnamed(rows: Sequence[FileRow]) -> list[FileRow]:
    """None where recordings are mixed on purpose, since a mix may leave nothing of the one that it names."""
    if has_mixes(rows):
        return []
    return [row for row in rows if row.is_misnamed]


def misnaming(corpus: Corpus, row: FileRow) -> str:
    assert row.held is not None
    assert row.named is not None
    what = "audio" if row.match else "frames"
    return f"names {corpus.name(row.named)} but holds the {what} of {corpus.name(row.held)}"


def need_clear_frames(rows: Sequence[FileRow]) -> None:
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

"""Fixed-length clips around the annotated moments of long recordings."""

import math
import operator
import os
import warnings
from typing import Any

import numpy as np
import torch

from audioref._arguments import check_choice, check_int, check_positive
from audioref.datasets.audio import check_channel
from audioref.datasets.audio_file import AudioFile
from audioref.datasets.open_files import shared_open_files
from audioref.datasets.resampling import RESAMPLERS, context_frames, fit_length, resample_to_length, resample_window
from audioref.datasets.standardizing import standardize_clip
from audioref.datasets.tables import read_table

__all__ = ["ClipDataset"]

# An hour is longer than any clip, and shorter than most lengths in samples that are given for seconds by mistake.
_LONGEST_DURATION = 3600
_MOST_SAMPLES = 2**28

# Any stands for None, which only callers that skip errors can meet.
Item = tuple[Any, ...] | Any


class ClipDataset(torch.utils.data.Dataset[Item]):
    """One clip for each row of an annotation table: ``(clip, row id)``, or ``(clip, row id, label)``.

    The clip is float32 (round(duration · sample_rate),). Its window is centred on the row's position, moved to lie
    inside the file, and padded with zeros on the right if the file is shorter. The row id is a DataFrame's index
    value, and otherwise the item's own index.

    Args:
        table: A DataFrame, a dict of columns, or the path of a CSV, TSV, Raven or Audacity table.
        audio_root: The folder that the table's file names start from.
        sample_rate: The clips' rate in Hz.
        duration: The clips' length in seconds: at most an hour, and 2²⁸ samples.
        with_label: Whether items hold the row's label.
        channel: An index from 0, or "mean". By default a Raven table's ``Channel``, and otherwise 0, with an
            error for a recording whose sound is only on another channel.
        standardize: Whether to scale each clip to mean 0 and deviation 1. A constant clip becomes zeros.
        resampler: "soxr", or "fft" (scipy).
        on_error: What an unreadable row does: "raise", or "skip" to warn and give None.
        recording: The file that every row lies in, for tables that name none.
        label_column: The column of labels, if it isn't ``label``, ``annotation`` or ``species``.
        decimal: "." or ",", for a table whose numbers could be read both ways.
        encoding: The table's encoding, if it isn't UTF-8, UTF-16 or UTF-32.

    Attributes:
        table: The rows as read: ``table[i]`` has ``file``, ``position``, ``label`` and ``id``.
    """

    def __init__(
        self,
        table: Any,
        audio_root: str | os.PathLike[str],
        sample_rate: int,
        duration: float,
        with_label: bool = False,
        *,
        channel: int | str | None = None,
        standardize: bool = True,
        resampler: str = "soxr",
        on_error: str = "raise",
        recording: str | os.PathLike[str] | None = None,
        label_column: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.sample_rate = check_int("sample_rate", sample_rate, 1)
        self.duration = check_positive("duration", duration)
        if round(self.duration * self.sample_rate) < 1:
            raise ValueError(f"duration must be at least one sample at {sample_rate} Hz, got {duration!r}")
        if self.duration > _LONGEST_DURATION or self.duration * self.sample_rate > _MOST_SAMPLES:
            raise ValueError(
                f"duration must be at most {min(_LONGEST_DURATION, _MOST_SAMPLES / self.sample_rate):g} seconds at "
                f"{sample_rate} Hz, got {duration!r}. If that counts samples, pass {self.duration / sample_rate:g}"
            )
        self.with_label = check_choice("with_label", with_label, (False, True))
        self.channel = check_channel(channel)
        self.standardize = check_choice("standardize", standardize, (False, True))
        self.resampler = check_choice("resampler", resampler, RESAMPLERS)
        self.on_error = check_choice("on_error", on_error, ("raise", "skip"))
        if not isinstance(audio_root, str | os.PathLike):
            raise TypeError(f"audio_root must be a path, got {audio_root!r}")
        self.audio_root = os.path.join(os.getcwd(), audio_root)
        if not os.path.isdir(self.audio_root):
            raise ValueError(f"audio_root must be a folder, got {os.fspath(audio_root)!r}")
        self.table = read_table(
            table,
            audio_root=self.audio_root,
            recording=recording,
            label_column=label_column,
            needs_labels=with_label,
            needs_channels=channel is None,
            decimal=decimal,
            encoding=encoding,
        )
        if on_error == "raise":
            # What shows without opening a recording is reported now, and not hours into training.
            for index in self.table.incomplete_rows()[:1]:
                self[index]
        self._open_files = shared_open_files()

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Item:
        index = operator.index(index)
        row = self.table[index]
        channel = self.table.channel(index) if self.channel is None else self.channel
        try:
            clip = torch.from_numpy(self._read_clip(row.file, row.position, channel))
        except (OSError, ValueError) as error:
            cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
            message = f"{self.table.describe(index)}: {cause}"
            if self.on_error == "raise":
                raise (type(error) if isinstance(error, OSError) else ValueError)(message) from None
            warnings.warn(f"Skipping {message}", stacklevel=2)
            return None
        return (clip, row.id, row.label) if self.with_label else (clip, row.id)

    def _read_clip(self, name: str, position: float, channel: int | str | None) -> np.ndarray:
        if not name:
            raise ValueError("the file name is blank")
        if not math.isfinite(position):
            raise ValueError(f"the position in {name} is {'blank or NaN' if math.isnan(position) else position}")
        with self._open_files.borrow(self._locate(name)) as file:
            start, count = self._place_window(file, position)
            context = context_frames(file.rate, self.sample_rate) if self.resampler == "soxr" else 0
            before = min(context, start)
            samples = file.read(start - before, before + count + context, channel)
        if len(samples) < before + count:
            samples = fit_length(samples, before + count)
        window = samples[before : before + count]
        length = round(self.duration * self.sample_rate)
        # Tested before resampling, whose ripple on a constant would be blown up to full scale.
        if self.standardize and window[0] == window[-1] and window.min() == window.max():
            return np.zeros(length, np.float32)
        if context:
            clip = resample_window(samples, before, file.rate, self.sample_rate, length)
        else:
            clip = resample_to_length(window, file.rate, self.sample_rate, length, self.resampler)
        return standardize_clip(clip) if self.standardize else clip

    def _locate(self, name: str) -> str:
        if name.startswith("/") and not os.path.exists(name):
            # Tables made for `root + name` may begin each name with the slash that the root lacks.
            below_root = os.path.join(self.audio_root, name.lstrip("/"))
            return below_root if os.path.exists(below_root) else name
        return os.path.join(self.audio_root, name)

    def _place_window(self, file: AudioFile, position: float) -> tuple[int, int]:
        """The window's first frame and its number of frames."""
        count = max(1, round(self.duration * file.rate))
        if count > _MOST_SAMPLES:
            raise ValueError(
                f"{self.duration:g} s of {file.path}, at {file.rate} Hz, is over {_MOST_SAMPLES:,} samples"
            )
        seconds = file.frames / file.rate
        # A position at the very end, written with three decimals, may have been rounded up.
        if not 0 <= position <= seconds + 0.0005:
            side = "before the start of" if position < 0 else f"past the end ({seconds:.3f} s) of"
            raise ValueError(f"position {position:g} s is {side} {file.path}")
        start = max(0.0, min(position - self.duration / 2, seconds - self.duration))
        return int(start * file.rate), count

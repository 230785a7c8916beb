"""The log-mel front end."""

import contextlib
import math
from typing import Any, Literal, overload

import numpy as np
import torch

from audioref._arguments import check_choice, check_float, check_int, check_positive
from audioref._lengths import Lengths, check_lengths, is_padding
from audioref.features.batched import mel_spectrogram
from audioref.features.blocked import BandGroup, blocked_mel_spectrogram, group_bands
from audioref.features.definition import band_edges, centred_hann, mel_filters, pad_width
from audioref.features.waves import as_rows, as_wave, pad_ends

_Constants = tuple[torch.Tensor, torch.Tensor, list[BandGroup]]  # window, filters, and the filters in groups


class LogMel(torch.nn.Module):
    """Waveforms (..., n) → ``(log(floor + mel) − mean) / std``, of shape (..., n_mels, 1 + n // hop_length).

    ``audioref.features.definition`` states the whole computation plainly.

    The module has no parameters or buffers. It computes on its input's device, in float64 for float64 input and
    otherwise in float32, also under autocast and after ``.half()``. Its settings are fixed once it is built.

    Args:
        sample_rate: The audio's rate, in Hz.
        n_fft: Samples in a frame.
        win_length: Samples in the periodic Hann window, which lies in the middle of the frame.
        hop_length: Samples from one frame to the next.
        n_mels: Bands.
        f_min: Where the lowest band begins, in Hz.
        f_max: Where the highest band ends, in Hz. Default: half the filters' rate.
        mel_scale: ``"htk"`` or ``"slaney"``.
        norm: None for filters of height 1, ``"slaney"`` for filters of equal area.
        power: 2 for power, 1 for magnitude.
        magnitude_eps: Added to each bin's squared magnitude. HiFi-GAN uses 1e-9.
        padding: Samples added at each end: n_fft // 2 for ``"center"``, (n_fft − hop_length) // 2 for ``"hifigan"``,
            which gives n // hop_length frames, or ``"none"``.
        pad_mode: ``"reflect"``, or ``"constant"`` for zeros.
        log_base: The base of the logarithm.
        floor: What keeps the logarithm of silence finite.
        floor_mode: ``"add"`` adds the floor; ``"clamp"`` raises smaller values to it.
        mean: Subtracted from the logarithm.
        std: Divides the result.
        filterbank_rate: Builds the filters as if the audio had this rate. Only for checkpoints that were trained so.
        allow_empty_filters: Accepts bands so narrow that they hold no FFT bin, and are constant.
    """

    def __init__(
        self,
        sample_rate: int,
        n_fft: int = 2048,
        win_length: int = 1200,
        hop_length: int = 300,
        n_mels: int = 80,
        *,
        f_min: float = 0.0,
        f_max: float | None = None,
        mel_scale: Literal["htk", "slaney"] = "htk",
        norm: Literal["slaney"] | None = None,
        power: float = 2.0,
        magnitude_eps: float = 0.0,
        padding: Literal["center", "hifigan", "none"] = "center",
        pad_mode: Literal["reflect", "constant"] = "reflect",
        log_base: float = math.e,
        floor: float = 1e-5,
        floor_mode: Literal["add", "clamp"] = "add",
        mean: float = -4.0,
        std: float = 4.0,
        filterbank_rate: int | None = None,
        allow_empty_filters: bool = False,
    ) -> None:
        super().__init__()
        self.sample_rate = check_int("sample_rate", sample_rate, 1)
        self.n_fft = check_int("n_fft", n_fft, 2)
        self.win_length = check_int("win_length", win_length, 2)
        if win_length > n_fft:
            raise ValueError(f"win_length must be at most n_fft={n_fft}, got {win_length}")
        self.hop_length = check_int("hop_length", hop_length, 1)
        self.n_mels = check_int("n_mels", n_mels, 1)
        self.filterbank_rate = check_int(
            "filterbank_rate", sample_rate if filterbank_rate is None else filterbank_rate, 1
        )
        nyquist = self.filterbank_rate / 2
        self.f_min = check_float("f_min", f_min, 0)
        self.f_max = nyquist if f_max is None else check_float("f_max", f_max, maximum=nyquist)
        if self.f_min >= self.f_max:
            raise ValueError(f"f_min must be below f_max={self.f_max}, got {f_min!r}")
        self.mel_scale = check_choice("mel_scale", mel_scale, ["htk", "slaney"])
        self.norm = check_choice("norm", norm, [None, "slaney"])
        self.power = check_positive("power", power)
        self.magnitude_eps = check_float("magnitude_eps", magnitude_eps, 0)
        self.padding = check_choice("padding", padding, ["center", "hifigan", "none"])
        self._pad_width = pad_width(padding, self.n_fft, self.hop_length)
        if self._pad_width < 0:
            raise ValueError(f"hop_length must be at most n_fft={n_fft} with padding='hifigan', got {hop_length}")
        self.pad_mode = check_choice("pad_mode", pad_mode, ["reflect", "constant"])
        self.log_base = check_float("log_base", log_base)
        if log_base <= 1:
            raise ValueError(f"log_base must be above 1, got {log_base!r}")
        # A smaller floor is 0 in float32.
        self.floor = check_float("floor", floor, torch.finfo(torch.float32).tiny)
        self.floor_mode = check_choice("floor_mode", floor_mode, ["add", "clamp"])
        self.mean = check_float("mean", mean)
        self.std = check_positive("std", std)

        edges = band_edges(self.f_min, self.f_max, self.n_mels, self.mel_scale)
        filters = mel_filters(self.filterbank_rate, self.n_fft, edges, self.norm)
        empty = np.flatnonzero(~filters.any(axis=1))
        if len(empty) and not allow_empty_filters:
            raise ValueError(
                f"n_mels={n_mels} is too many for n_fft={n_fft}: bands {empty.tolist()} hold no FFT bin. "
                "Lower n_mels, raise n_fft, or pass allow_empty_filters=True"
            )
        # Not buffers: .half() would round them, and DDP would broadcast them at every step.
        with torch.inference_mode(False):
            self._window = torch.from_numpy(centred_hann(self.win_length, self.n_fft))
            self._filters = torch.from_numpy(filters)
            self._groups = group_bands(self._filters)
        self._constants: dict[tuple[torch.device, torch.dtype], _Constants] = {}

    @property
    def filters(self) -> torch.Tensor:
        """A new float64 copy of the filters, (n_mels, n_fft // 2 + 1)."""
        return self._filters.clone()

    def num_frames(self, num_samples: int) -> int:
        """How many frames a clip of ``num_samples`` gives."""
        return self._count_frames(check_int("num_samples", num_samples, 0))

    @overload
    def forward(self, wave: torch.Tensor | np.ndarray, lengths: None = None) -> torch.Tensor: ...

    @overload
    def forward(self, wave: torch.Tensor | np.ndarray, lengths: Lengths) -> tuple[torch.Tensor, torch.Tensor]: ...

    def forward(
        self, wave: torch.Tensor | np.ndarray, lengths: Lengths | None = None
    ) -> torch.Tensor | tuple[torch.Tensor, torch.Tensor]:
        """``wave`` (..., n) → features (..., n_mels, frames).

        With ``lengths`` (B,), the real samples of each item of ``wave`` (B, ..., n), it returns the features and each
        item's frame count, int64 (B,). An item gets the frames that it would get alone, and then zeros.
        """
        wave = as_wave(wave)
        if lengths is None:
            return self._features(wave, None)
        lengths = check_lengths(lengths, wave)
        features, frames = self._features(wave, lengths), self._count_each(lengths)
        return features.masked_fill(is_padding(frames[..., None], features.shape[-1]), 0), frames.flatten()

    def extra_repr(self) -> str:
        shown = "sample_rate", "n_fft", "win_length", "hop_length", "n_mels"
        return ", ".join(f"{name}={getattr(self, name)}" for name in shown)

    def __getstate__(self) -> dict[str, Any]:
        # Constants on a GPU would tie the pickle to that GPU.
        return {**super().__getstate__(), "_constants": {}}

    def _features(self, wave: torch.Tensor, lengths: torch.Tensor | None, grouped: bool = True) -> torch.Tensor:
        """Checked waves (B, ..., n) and lengths (B, 1, ..., 1) → features whose padding is finite, but not cleared."""
        *batch, samples = wave.shape
        shape = (*batch, self.n_mels, self._count_frames(samples))
        if 0 in shape:
            return wave.new_zeros(shape)
        rows, lengths = as_rows(wave, lengths)
        padded = pad_ends(rows, self._pad_width, self.pad_mode, lengths)
        window, filters, groups = self._constants_for(wave)
        if not grouped:  # so that it rounds alike with and without a gradient
            groups = [(slice(None), filters.T)]
        settings = self.hop_length, self.power, self.magnitude_eps
        with _without_autocast(wave.device):
            # A compiler or tracer would unroll the loop over blocks for one length of clip.
            if wave.is_cpu and not (torch.compiler.is_compiling() or torch.jit.is_tracing()):
                mel = blocked_mel_spectrogram(padded, window, filters, groups, *settings)
            else:
                mel = mel_spectrogram(padded, window, filters, *settings)
        mel = mel + self.floor if self.floor_mode == "add" else mel.clamp(min=self.floor)
        return mel.log().div_(math.log(self.log_base) * self.std).sub_(self.mean / self.std).reshape(shape)

    def _count_each(self, lengths: torch.Tensor) -> torch.Tensor:
        return (1 + (lengths + 2 * self._pad_width - self.n_fft) // self.hop_length).clamp(min=0)

    def _count_frames(self, samples: int) -> int:
        return max(1 + (samples + 2 * self._pad_width - self.n_fft) // self.hop_length, 0)

    def _constants_for(self, wave: torch.Tensor) -> _Constants:
        key = wave.device, wave.dtype
        if key in self._constants:
            return self._constants[key]
        # Tensors made in inference mode could never take part in a later backward pass.
        with torch.inference_mode(False):
            filters = self._filters.to(*key)
            groups = [(bins, weights.to(*key)) for bins, weights in self._groups]
            constants = self._window.to(*key), filters, groups
        if not (torch.compiler.is_compiling() or torch.jit.is_tracing()):  # their tensors may be stand-ins
            self._constants[key] = constants
        return constants


def _without_autocast(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    # The usual devices come first, since torch 2.4 can't compile the question.
    has_autocast = device.type in ("cpu", "cuda") or torch.amp.is_autocast_available(device.type)
    if has_autocast and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return contextlib.nullcontext()

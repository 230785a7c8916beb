"""What a mel spectrogram is under each convention in use: where its frames lie, and what its filters are."""

import functools
import itertools
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from audioref_conformance.kinds.signal.log_mel.traits import LogMelTraits
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor

PADDINGS = ("center", "hifigan", "none", "snip")
# A subject may leave these open. Each then has to be one of the values here.
CHOICES: dict[str, tuple[Any, ...]] = {
    "window": ("hann", "hann_symmetric", "hamming", "hamming_symmetric"),
    "pad_mode": ("reflect", "constant", "edge"),
    "power": (2, 1),
    "mel_scale": ("htk", "slaney"),
    "norm": (None, "slaney"),
}


class Settings(NamedTuple):
    """An adapter's arguments."""

    sample_rate: int
    n_fft: int
    win_length: int
    hop_length: int
    n_mels: int

    def __repr__(self) -> str:
        return f"({', '.join(f'{name}={value}' for name, value in self._asdict().items())})"


@dataclass(frozen=True, eq=False)
class OwnFilters:
    """A subject's own matrix (n_mels, bins). It compares by identity, so that a convention that has it still hashes."""

    weights: np.ndarray


@dataclass(frozen=True)
class Convention:
    """All that decides a mel spectrogram before its logarithm. ``shift`` moves every frame later, in samples."""

    sample_rate: int
    n_fft: int
    win_length: int
    hop_length: int
    n_mels: int
    filterbank_rate: int
    f_min: float
    f_max: float | None
    mel_scale: str
    norm: str | None
    power: int
    window: str
    padding: str
    pad_mode: str
    drops_last_frame: bool
    preemphasis: float
    own_filters: OwnFilters | None = None
    shift: int = 0

    @property
    def first_sample(self) -> int:
        """Where the window of frame 0 begins. Negative inside the padding."""
        padding = {"center": self.n_fft // 2, "hifigan": (self.n_fft - self.hop_length) // 2}.get(self.padding, 0)
        margin = 0 if self.padding == "snip" else (self.n_fft - self.win_length) // 2
        return margin - padding + self.shift

    def centre(self, frame: float) -> float:
        """The sample at the middle of a frame's window."""
        return self.first_sample + self.win_length / 2 + frame * self.hop_length

    def count_frames(self, samples: int) -> int:
        needed = {
            "center": self.n_fft % 2,
            "hifigan": self.hop_length + (self.n_fft - self.hop_length) % 2,
            "none": self.n_fft,
            "snip": self.win_length,
        }[self.padding]
        return max(1 + (samples - needed) // self.hop_length - self.drops_last_frame, 0)

    @property
    def edges(self) -> np.ndarray:
        """(n_mels + 2,) in Hz as the filters reckon them: band m spans edges m to m + 2."""
        f_max = self.filterbank_rate / 2 if self.f_max is None else self.f_max
        return _edges(self.f_min, f_max, self.n_mels, self.mel_scale)

    @property
    def bin_frequencies(self) -> np.ndarray:
        return np.arange(self.n_fft // 2 + 1) * (self.filterbank_rate / self.n_fft)

    def triangles(self, bands: slice = slice(None)) -> np.ndarray:
        """(bands, bins): the filters with height 1, and their sides continued below zero."""
        edges, bins = self.edges[:, None], self.bin_frequencies
        low, peak, high = edges[:-2][bands], edges[1:-1][bands], edges[2:][bands]
        return np.minimum((bins - low) / (peak - low), (high - bins) / (high - peak))

    @property
    def gains(self) -> np.ndarray:
        """(n_mels, 1): each filter's height."""
        edges = self.edges[:, None]
        return 2 / (edges[2:] - edges[:-2]) if self.norm == "slaney" else np.ones((self.n_mels, 1))

    def filters(self, bands: slice = slice(None)) -> np.ndarray:
        """(bands, bins): what each band takes of each bin."""
        if self.own_filters:
            return self.own_filters.weights[bands]
        return self.gains[bands] * self.triangles(bands).clip(0)

    @property
    def taper(self) -> np.ndarray:
        """(win_length,): the window."""
        period = self.win_length - self.window.endswith("_symmetric")
        level = {"hann": 0.5, "hamming": 0.54, "rectangular": 1}[self.window.removesuffix("_symmetric")]
        return level - (1 - level) * np.cos(2 * np.pi * np.arange(self.win_length) / period)

    @property
    def has_empty_filters(self) -> bool:
        return bool((self.filters().max(axis=1) <= 0).any())


def allowed_conventions(traits: LogMelTraits, settings: Settings, *vary: str) -> list[Convention]:
    """Every convention that ``traits`` admit. With ``vary``, other open traits take only their most common value."""
    values: dict[str, Any] = {field.name: getattr(traits, field.name, 0) for field in fields(Convention)}
    values.update(settings._asdict())
    values["filterbank_rate"] = traits.filterbank_rate or settings.sample_rate
    values["own_filters"] = None if traits.filters is None else _own_filters(traits.filters, settings)
    open_traits = {name: CHOICES[name] for name in CHOICES if values[name] == "any"}
    usual = Convention(**values | {name: choices[0] for name, choices in open_traits.items()})
    return variations(usual, {name: choices for name, choices in open_traits.items() if name in vary or not vary})


def _own_filters(declared: Any, settings: Settings) -> OwnFilters:
    weights = as_tensor(declared(*settings) if callable(declared) else declared, "the trait filters").double().numpy()
    shape = settings.n_mels, settings.n_fft // 2 + 1
    if weights.shape not in (shape, shape[::-1]):
        advice = "" if callable(declared) else ". With one matrix, declare sample_rate, n_fft and n_mels too"
        raise AdapterError(f"the trait filters has shape {weights.shape}, but {settings} needs {shape}{advice}")
    return OwnFilters(weights if weights.shape == shape else weights.T)


def usual_convention(traits: LogMelTraits, settings: Settings) -> Convention:
    """One convention that ``traits`` admit. They all have the same frames."""
    return allowed_conventions(traits, settings, "norm")[0]


def variations(convention: Convention, options: dict[str, Any]) -> list[Convention]:
    """``convention`` with each combination of the values in ``options``."""
    combinations = itertools.product(*options.values())
    return [replace(convention, **dict(zip(options, values, strict=True))) for values in combinations]


@functools.lru_cache(maxsize=64)
def _edges(f_min: float, f_max: float, n_mels: int, scale: str) -> np.ndarray:
    if scale == "htk":  # evenly spaced in log(700 + f)
        return np.geomspace(f_min + 700, f_max + 700, n_mels + 2) - 700
    # Slaney: 15 even steps up to 1 kHz, then 27 steps for each factor of 6.4.
    limits = np.array([f_min, f_max], dtype=np.float64)
    steps = np.minimum(limits, 1000) * 0.015 + 27 * np.log(np.maximum(limits, 1000) / 1000) / np.log(6.4)
    mels = np.linspace(steps[0], steps[1], n_mels + 2)
    return np.minimum(mels, 15) / 0.015 * 6.4 ** (np.maximum(mels - 15, 0) / 27)

"""Finds the convention that a subject really follows, and puts it in words."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from audioref_conformance.kinds.signal.log_mel import inputs
from audioref_conformance.kinds.signal.log_mel.convention import (
    CHOICES,
    PADDINGS,
    Convention,
    Settings,
    allowed_conventions,
    usual_convention,
    variations,
)
from audioref_conformance.kinds.signal.log_mel.driver import FrontEnd
from audioref_conformance.kinds.signal.log_mel.oracle import Features, Oracle, find_inversion
from audioref_conformance.kinds.signal.log_mel.traits import LogMelTrial

_RATES = (8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_F_MINS = (0, 20, 30, 40, 50, 55, 60, 80, 125)
_F_MAXES = (None, 7500, 7600, 8000, 11_025, 12_000, 14_000, 16_000)
_WIN_LENGTHS = (400, 512, 800, 1024, 1200)
_SCALE_NAMES = {"htk": "HTK", "slaney": "Slaney"}
_PROBE_HOPS = 32
_BANDS_SEARCHED = 8

Step = Callable[[Convention], Iterable[Convention]]


class Probe:
    """A subject's answer to one fixed noise."""

    def __init__(self, trial: LogMelTrial, settings: Settings) -> None:
        self.traits, self.settings = trial.traits, settings
        margin = settings.n_fft // settings.hop_length + 1
        self._inner = slice(margin, margin + _PROBE_HOPS)  # frames that no padding reaches
        self.wave = inputs.noise((_PROBE_HOPS + 2 * margin) * settings.hop_length + 7, settings.hop_length)
        self.features = FrontEnd(trial, settings)(self.wave)
        self.oracle = Oracle(self.wave)
        self._disorders: dict[Convention, float] = {}

    @functools.cached_property
    def fitting(self) -> list[Convention]:
        """The conventions that the traits admit and that the answer fits."""
        return [found for found in allowed_conventions(self.traits, self.settings) if self._fits(found)]

    @property
    def convention(self) -> Convention:
        """One that fits, or else the usual one."""
        return self.fitting[0] if self.fitting else usual_convention(self.traits, self.settings)

    @functools.cached_property
    def explanation(self) -> str:
        """A sentence on what the subject does in place of what it declares. Empty if it does what it declares."""
        if self.fitting:
            return ""
        declared = usual_convention(self.traits, self.settings)
        framings = [found for found in framings_of(declared) if self._has_frames_of(found)]
        if not framings:
            samples, frames = len(self.wave), self.features.values.shape[1]
            if declared.count_frames(samples + declared.n_fft // 2 * 2) == frames:
                return f"Its {frames} frames for {samples} samples fit a wave that is padded twice: set center=False."
            return f"No known padding gives its {frames} frames for {samples} samples. Check hop_length."
        ends = []
        for steps in _SEARCH_ORDERS:
            ends.append(self._descend(framings, steps))
            # The search can't see a filter's height, and looks at too few cells for the finest differences.
            shifts = {"shift": dict.fromkeys([ends[-1].shift, 0, 1, -1])}
            for found in variations(ends[-1], shifts | _open(ends[-1], "window", "norm")):
                if self._fits(found, np.s_[:, self._inner]):
                    return self._describe_with_ends(found, declared)
        closest = min(ends, key=self._disorder)
        if all(self._fits(closest, np.s_[band, self._inner]) for band in range(self.settings.n_mels)):
            return "Each band fits by itself, but on a scale of its own: are the bands normalised separately?"
        return "No known convention fits. Check f_min and f_max; or declare its own `filters`, or else standard=False."

    def _has_frames_of(self, convention: Convention) -> bool:
        return convention.count_frames(len(self.wave)) == self.features.values.shape[1]

    def _fits(self, convention: Convention, cells: Any = ...) -> bool:
        if not self._has_frames_of(convention):
            return False
        least, most = self.oracle.bounds(convention)
        return not find_inversion(Features(self.features.values[cells], self.features.eps), least[cells], most[cells])

    def _descend(self, framings: list[Convention], steps: tuple[Step, ...]) -> Convention:
        """Improves one group of choices at a time. Ties keep what was declared."""
        best = min(framings, key=self._disorder)
        for neighbours in steps * 2:
            if self._disorder(best) == 0:
                break
            best = min([best, *neighbours(best)], key=self._disorder)
        return best

    def _disorder(self, convention: Convention) -> float:
        """How far some bands' values are from rising with their energy. The filters' heights play no part."""
        if convention not in self._disorders and self._has_frames_of(convention):
            bands = slice(None, None, max(self.settings.n_mels // _BANDS_SEARCHED, 1))
            values = self.features.values[bands, self._inner]
            order = self.oracle.energies(convention, bands)[:, self._inner].argsort(axis=1)
            self._disorders[convention] = np.abs(np.take_along_axis(values, order, 1) - np.sort(values, axis=1)).sum()
        return self._disorders.get(convention, np.inf)

    def _describe_with_ends(self, found: Convention, declared: Convention) -> str:
        if whole := next(filter(self._fits, variations(found, _open(found, "pad_mode"))), None):
            return self._describe(whole, declared)
        return f"{self._describe(found, declared)} Its frames at the ends fit no known padding.".lstrip()

    def _describe(self, found: Convention, declared: Convention) -> str:
        scale = _SCALE_NAMES[found.mel_scale]
        findings = []
        if found.filterbank_rate != declared.filterbank_rate:
            actual, wanted = found.filterbank_rate / 1000, declared.filterbank_rate / 1000
            findings.append(f"Its {scale} filters are for {actual:g} kHz audio, not {wanted:g} kHz.")
        if found.window == "rectangular":
            findings.append("Its frames have no window, as when torch.stft isn't given one.")
        if found.shift:
            distance = f"{abs(found.shift)} sample{'s' * (abs(found.shift) > 1)}"
            findings.append(f"Its frames lie {distance} too {'late' if found.shift > 0 else 'early'} in the audio.")
        names = ("win_length", "padding", "drops_last_frame", "f_min", "f_max", "preemphasis", *CHOICES)
        changes = [
            f"{name}={getattr(found, name)!r} (not {getattr(declared, name)!r})"
            for name in names
            if getattr(self.traits, name) != "any" and getattr(found, name) != getattr(declared, name)
        ]
        return " ".join([*findings, f"It fits {', '.join(changes)}."] if changes else findings)


@functools.lru_cache(maxsize=16)
def probe(trial: LogMelTrial, settings: Settings) -> Probe:
    """Kept, since shrinking asks for the same one many times."""
    return Probe(trial, settings)


def framings_of(convention: Convention) -> list[Convention]:
    """``convention``, then every other way to pad it."""
    return [convention, *variations(convention, {"drops_last_frame": (False, True), "padding": PADDINGS})]


def _other_frames(convention: Convention) -> Iterator[Convention]:
    hop, n_fft, win = convention.hop_length, convention.n_fft, convention.win_length
    for framing in framings_of(replace(convention, shift=0)):
        yield from variations(framing, {"win_length": (win, n_fft)})
    yield from variations(convention, {"win_length": [length for length in _WIN_LENGTHS if length < n_fft]})
    # A sample or two, whole and half frames, padding on one side only, and a window at the start of its frame.
    distances = dict.fromkeys([1, 2, hop // 2, hop, 2 * hop, n_fft // 2, (n_fft - hop) // 2, (n_fft - win) // 2])
    yield from variations(convention, {"shift": [sign * distance for distance in distances for sign in (1, -1)]})


def _other_filters(convention: Convention) -> Iterator[Convention]:
    options = {
        "filterbank_rate": dict.fromkeys([convention.filterbank_rate, convention.sample_rate, *_RATES]),
        "f_max": dict.fromkeys([convention.f_max, *_F_MAXES]),
        "f_min": dict.fromkeys([convention.f_min, *_F_MINS]),
        "mel_scale": CHOICES["mel_scale"],
    }
    for found in variations(convention, options):
        nyquist = found.filterbank_rate / 2
        if found.f_min < (found.f_max or nyquist) <= nyquist:
            yield found


def _other_spectra(convention: Convention) -> list[Convention]:
    preemphases = dict.fromkeys([convention.preemphasis, 0.0, 0.97])
    # No subject may declare it, but it is what torch.stft uses when it isn't given a window.
    windows = _open(convention, "window")["window"] | {"rectangular": None}
    return variations(convention, {"window": windows, **_open(convention, "power"), "preemphasis": preemphases})


def _open(convention: Convention, *names: str) -> dict[str, Any]:
    """Every choice for each of ``names``, the convention's own first."""
    return {name: dict.fromkeys([getattr(convention, name), *CHOICES[name]]) for name in names}


# With two things wrong, a step may settle on a false choice that makes up for the other. Another order may not.
_SEARCH_ORDERS: tuple[tuple[Step, ...], ...] = (
    (_other_filters, _other_spectra, _other_frames),
    (_other_spectra, _other_filters, _other_frames),
    (_other_frames, _other_filters, _other_spectra),
)

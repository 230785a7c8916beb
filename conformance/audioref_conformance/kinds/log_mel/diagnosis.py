"""Finds the convention that a subject really follows, and puts it in words."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from audioref_conformance.kinds.log_mel import signals
from audioref_conformance.kinds.log_mel.convention import (
    CHOICES,
    PADDINGS,
    Convention,
    Settings,
    allowed_conventions,
    usual_convention,
    variations,
)
from audioref_conformance.kinds.log_mel.front_end import FrontEnd
from audioref_conformance.kinds.log_mel.oracle import Features, Oracle, find_inversion
from audioref_conformance.kinds.toolkit import Trial

_RATES = (8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_F_MINS = (0, 20, 30, 40, 50, 55, 60, 80, 125)
_F_MAXES = (None, 7500, 7600, 8000, 11_025, 12_000, 14_000, 16_000)
_SCALE_NAMES = {"htk": "HTK", "slaney": "Slaney"}
_PROBE_HOPS = 40
_BANDS_SEARCHED = 8


class Probe:
    """A subject's answer to one fixed noise."""

    def __init__(self, trial: Trial, settings: Settings) -> None:
        self.traits, self.settings = trial.traits, settings
        self.wave = signals.noise(settings.n_fft + _PROBE_HOPS * settings.hop_length + 7, settings.hop_length)
        self.features = FrontEnd(trial, settings)(self.wave)
        self.oracle = Oracle(self.wave)

    @functools.cached_property
    def fitting(self) -> list[Convention]:
        """The conventions that the traits admit and that the answer fits."""
        return [found for found in allowed_conventions(self.traits, self.settings) if self._fits(found)]

    @functools.cached_property
    def explanation(self) -> str:
        """A sentence on what the subject does in place of what it declares. Empty if it does what it declares."""
        if self.fitting:
            return ""
        declared = usual_convention(self.traits, self.settings)
        framings = [found for found in framings_of(declared) if self._has_frames_of(found)]
        if not framings:
            return f"No known padding gives its {self.features.values.shape[1]} frames for {len(self.wave)} samples."
        closest = self._descend(framings)
        for found in variations(closest, {"norm": dict.fromkeys([closest.norm, *CHOICES["norm"]])}):
            if self._fits(found):
                return self._describe(found, declared)
        least, most = self.oracle.bounds(closest)
        rows = zip(self.features.values, least, most, strict=True)
        if not any(find_inversion(Features(row, self.features.eps), *bounds) for row, *bounds in rows):
            return "Each band fits by itself, but on a scale of its own: are the bands normalised separately?"
        return "No known convention fits. Check f_min and f_max, or declare standard=False if it has its own."

    def _has_frames_of(self, convention: Convention) -> bool:
        return convention.count_frames(len(self.wave)) == self.features.values.shape[1]

    def _fits(self, convention: Convention) -> bool:
        return self._has_frames_of(convention) and not find_inversion(self.features, *self.oracle.bounds(convention))

    def _descend(self, framings: list[Convention]) -> Convention:
        """Improves one group of choices at a time. Ties keep what was declared."""
        bands = slice(None, None, max(self.settings.n_mels // _BANDS_SEARCHED, 1))
        values = self.features.values[bands]

        def disorder(convention: Convention) -> float:
            # Within each band, so that the filters' heights don't matter yet.
            if not self._has_frames_of(convention):
                return np.inf
            by_energy = np.take_along_axis(values, self.oracle.energies(convention, bands).argsort(axis=1), axis=1)
            return float(np.abs(by_energy - np.sort(values, axis=1)).sum())

        best = min(framings, key=disorder)
        for neighbours in (_other_frames, _other_filters, _other_spectra) * 2:
            if disorder(best) == 0:
                break
            best = min([best, *neighbours(best)], key=disorder)
        return best

    def _describe(self, found: Convention, declared: Convention) -> str:
        scale = _SCALE_NAMES[found.mel_scale]
        findings = []
        if found.filterbank_rate != declared.filterbank_rate:
            actual, wanted = found.filterbank_rate / 1000, declared.filterbank_rate / 1000
            findings.append(f"Its {scale} filters are for {actual:g} kHz audio, not {wanted:g} kHz.")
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
def probe(trial: Trial, settings: Settings) -> Probe:
    """Kept, since shrinking asks for the same one many times."""
    return Probe(trial, settings)


def framings_of(convention: Convention) -> list[Convention]:
    """``convention``, then every other way to pad it."""
    return [convention, *variations(convention, {"drops_last_frame": (False, True), "padding": PADDINGS})]


def _other_frames(convention: Convention) -> Iterator[Convention]:
    hop, n_fft, win = convention.hop_length, convention.n_fft, convention.win_length
    for framing in framings_of(replace(convention, shift=0)):
        yield from variations(framing, {"win_length": (win, n_fft)})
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
    names = "window", "pad_mode", "power"
    options = {name: dict.fromkeys([getattr(convention, name), *CHOICES[name]]) for name in names}
    return variations(convention, options | {"preemphasis": dict.fromkeys([convention.preemphasis, 0.0, 0.97])})

"""A wave with a subject's features of it, and the assertions on them: for made signals and recordings alike."""

import math

import numpy as np

from audioref_conformance.kinds.signal.log_mel.convention import Convention, usual_convention
from audioref_conformance.kinds.signal.log_mel.diagnosis import framings_of, probe
from audioref_conformance.kinds.signal.log_mel.driver import FrontEnd
from audioref_conformance.kinds.signal.log_mel.oracle import Features, Oracle, find_inversion
from audioref_conformance.kinds.toolkit import Violation, expect


class Clip:
    """A wave and a subject's features of it. A wave from a file begins at sample ``start``, and has that ``rate``."""

    def __init__(self, front_end: FrontEnd, wave: np.ndarray, start: int = 0, rate: int | None = None) -> None:
        self.front_end, self.wave = front_end, wave
        self.start, self.rate = start, rate or front_end.settings.sample_rate
        self.traits = front_end.trial.traits
        self.declared = usual_convention(self.traits, front_end.settings)
        self.features = front_end(wave)

    def expect_frame_count(self) -> None:
        samples, frames = len(self.wave), self.features.values.shape[1]
        expected = self.declared.count_frames(samples)
        if frames == expected:
            return
        # The probe's length tells apart paddings that happen to agree at this one.
        other = probe(self.front_end.trial, self.front_end.settings)
        counts = {samples: frames, len(other.wave): other.features.values.shape[1]}
        fits = [
            f"padding={found.padding!r}" + " with drops_last_frame=True" * found.drops_last_frame
            for found in framings_of(self.declared)
            if all(found.count_frames(length) == count for length, count in counts.items())
        ]
        hint = f" That count fits {', or '.join(fits)}." if fits else ""
        message = f"for n={samples} the frame count is {frames}; padding={self.declared.padding!r} gives {expected}."
        raise Violation(message + hint)

    def expect_finite(self) -> None:
        values = self.features.values
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise Violation(f"{self._cell(bad[0])} is {values.flat[bad[0]]} ({len(bad)} of {values.size} not finite)")

    def expect_convention(self) -> None:
        self.expect_finite()
        known = probe(self.front_end.trial, self.front_end.settings)
        if not known.fitting:
            raise Violation(f"the output doesn't fit the declared convention. {known.explanation}")
        self.expect_frame_count()
        oracle = Oracle(self.wave)
        complaints = []
        for convention in known.fitting:
            bounds = oracle.bounds(convention)
            complaints.append(self._out_of_order(*bounds) or self._off_scale(convention, *bounds))
            if not complaints[-1]:
                return
        raise Violation(complaints[0])

    def expect_same(self, other: np.ndarray, circumstance: str) -> None:
        """Fail unless ``other`` (n_mels, frames) holds this clip's values again, as far as rounding lets them recur."""
        values = self.features.values
        expect(other.shape == values.shape, f"the output has shape {values.shape}, but {other.shape} {circumstance}")
        least, most = Oracle(self.wave).bounds(self.declared)
        # Another batch size may mean another FFT routine. Where a cell is far below its frame's level, rounding is all
        # that it holds; elsewhere its energy is known to 1%, and half the digits must recur.
        settled = (most <= 1.01 * least) if least.shape == values.shape else True
        finite = values[np.isfinite(values)]
        tolerance = math.sqrt(self.features.eps) * float(np.abs(finite).max(initial=0) + np.ptp(np.append(finite, 0)))
        with np.errstate(invalid="ignore"):
            gaps = np.where(settled & np.isfinite(values), np.nan_to_num(np.abs(other - values), nan=np.inf), 0)
        if gaps.max(initial=0) > tolerance:
            worst = int(gaps.argmax())
            raise Violation(
                f"{self._cell(worst)} is {values.flat[worst]:.6g}, but {other.flat[worst]:.6g} {circumstance}"
            )

    def energies(self, power: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most energy that each value stands for, under the declared logarithm."""
        traits, values = self.traits, self.features.values
        rounding = self.features.rounding + 8 * self.features.eps * abs(traits.mean / traits.std)
        below, above = ((values + side * rounding) * traits.std + traits.mean for side in (-1, 1))
        if traits.log == "none":
            return below, above
        with np.errstate(over="ignore"):
            return log_base(traits.log, power) ** below, log_base(traits.log, power) ** above

    def _out_of_order(self, least: np.ndarray, most: np.ndarray) -> str:
        if not (pair := find_inversion(self.features, least, most)):
            return ""
        louder, quieter = pair
        values = self.features.values
        return (
            f"{self._cell(louder)} holds more energy than {self._cell(quieter)} ({least.flat[louder]:.4g} against "
            f"{most.flat[quieter]:.4g}), but has the lower value ({values.flat[louder]:.6g} against "
            f"{values.flat[quieter]:.6g})"
        )

    def _off_scale(self, convention: Convention, least: np.ndarray, most: np.ndarray) -> str:
        log, values = self.traits.log, self.features.values
        if log == "any" or not values.size:
            return ""
        below, above = self.energies(convention.power)
        # A floor, added or clamped to, raises an energy by no more than the lowest level in the output.
        wrong = np.flatnonzero((above < least) | (below > most + max(above.min(), 0)))
        if not len(wrong):
            return ""
        cell = wrong[most.flat[wrong].argmax()]
        return (
            f"{self._cell(cell)} has energy {most.flat[cell]:.4g} and value {values.flat[cell]:.6g}, which is not "
            f"log={log!r} with mean={self.traits.mean:g} and std={self.traits.std:g}. {_fit_line(self.features, most)}"
        )

    def _cell(self, index: int) -> str:
        band, frame = divmod(int(index), self.features.values.shape[1])
        return f"band {band} of frame {frame} ({(self.start + self.declared.centre(frame)) / self.rate:.3f} s)"


def log_base(log: str, power: int) -> float:
    return {"ln": math.e, "log10": 10, "db": 10 ** (power / 20)}[log]


def _fit_line(features: Features, energies: np.ndarray) -> str:
    """The subject's compression, from the louder half of the cells, which no floor reaches."""
    loud = energies > np.median(energies)
    if loud.sum() < 2:
        return ""
    slope, offset = np.polyfit(np.log(energies[loud]), features.values[loud], 1)
    return f"Its values are about {slope:.3f}·ln(mel) {round(offset, 1) + 0:+.1f}."

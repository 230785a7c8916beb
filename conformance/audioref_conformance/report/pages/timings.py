"""Benchmark rows, grouped, with their ratios to a baseline that was timed in the same run."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from audioref_conformance.engine.figures import number

Role = Literal["reference", "subject", "peer", "limit"]
ROLES = get_args(Role)
_CLOCK_FLOOR = 1e-15


@dataclass(frozen=True)
class Timing:
    """One contender on one case. Times are seconds: the median, and the quartiles on either side of it."""

    group: str
    contender: str
    median: float
    low: float
    high: float
    case: str = ""
    role: str = ""
    device: str = ""
    size: float | None = None
    size_label: str = ""
    figures: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ratio:
    """A time over the baseline's. The bounds set each one's quartile against the other's opposite quartile."""

    value: float
    low: float
    high: float


@dataclass
class Case:
    title: str
    timings: list[Timing]

    @property
    def baseline(self) -> Timing:
        """The reference, or without one the fastest row."""
        return min(self.timings, key=lambda timing: (timing.role != "reference", timing.median))

    def ratio(self, timing: Timing) -> Ratio | None:
        """None if there is nothing to compare with, or a time is too short for the clock."""
        base = self.baseline
        if len(self.timings) == 1 or min(base.low, timing.low) < _CLOCK_FLOOR:
            return None
        if timing is base:
            return Ratio(1.0, base.low / base.median, base.high / base.median)
        return Ratio(timing.median / base.median, timing.low / base.high, timing.high / base.low)


class Group:
    def __init__(self, name: str, timings: Sequence[Timing]) -> None:
        self.name = name
        self.timings = sorted(timings, key=lambda timing: (*ROLES, "").index(timing.role))
        self.figure_labels = list(dict.fromkeys(label for timing in self.timings for label in timing.figures))
        self.notes = list(dict.fromkeys(note for timing in timings for note in timing.notes))
        self.devices = list(dict.fromkeys(timing.device for timing in timings))
        cases: dict[tuple[str, str], list[Timing]] = {(timing.device, timing.case): [] for timing in timings}
        for timing in self.timings:
            cases[timing.device, timing.case].append(timing)
        self.cases = [
            Case(self._with_device(case, device), cases[device, case])
            for device, case in sorted(cases, key=lambda key: self.devices.index(key[0]))
        ]

    @property
    def title(self) -> str:
        return (
            self.name if len(self.devices) > 1 or self.devices[0] in ("", "cpu") else f"{self.name} ({self.devices[0]})"
        )

    @property
    def baseline_name(self) -> str:
        compared = [case for case in self.cases if len(case.timings) > 1]
        names = {"reference" if case.baseline.role == "reference" else "fastest" for case in compared}
        return "reference or fastest" if len(names) > 1 else next(iter(names), "reference")

    @property
    def ratios(self) -> list[Ratio]:
        return [ratio for case in self.cases for timing in case.timings if (ratio := case.ratio(timing))]

    @property
    def contenders(self) -> list[str]:
        return list(dict.fromkeys(timing.contender for timing in self.timings))

    def growth(self) -> list[tuple[str, str, list[Timing]]]:
        """A title, the label of the size and the rows, for each series of cases with more than one size."""
        by_axis = defaultdict(list)
        for timing in self.timings:
            if timing.size is not None and timing.size > 0 and timing.low >= _CLOCK_FLOOR:
                by_axis[timing.device, timing.size_label].append(timing)
        panels = []
        for (device, label), timings in by_axis.items():
            # Where cases differ in more than size, one line through all of them would zigzag.
            mixed = len({(timing.contender, timing.size) for timing in timings}) < len(timings)
            families = defaultdict(list)
            for timing in timings:
                families[_without_size(timing) if mixed else ""].append(timing)
            for family, members in families.items():
                if len({member.size for member in members}) > 1:
                    panels.append((self._with_device(family, device), label or "size", members))
        return panels

    def _with_device(self, title: str, device: str) -> str:
        return ", ".join(filter(None, [title, device])) if len(self.devices) > 1 else title


def _without_size(timing: Timing) -> str:
    size = f"{timing.size:,.0f}"
    pattern = rf"(?<![\d.])(?<!\d,)({size}|{size.replace(',', '')})(?![.,]?\d)"
    return re.sub(pattern, "…", timing.case, count=1)


@dataclass
class Benchmarks:
    """One pytest-benchmark file. ``machine`` says in words where it was made."""

    source: str
    machine: str
    timings: list[Timing]

    @property
    def groups(self) -> list[Group]:
        by_name = defaultdict(list)
        for timing in self.timings:
            by_name[timing.group].append(timing)
        return [Group(name, timings) for name, timings in by_name.items()]


def is_number(value: object) -> bool:
    """Whether it is a number that a chart can place, which NaN is not."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100


def spread(timing: Timing) -> str:
    """Half the distance between the quartiles, as a share of the median."""
    return f"±{50 * (timing.high - timing.low) / timing.median:.0f}%" if timing.median else ""


def figure(value: Any) -> str:
    return "" if value is None else number(value) if is_number(value) else str(value)

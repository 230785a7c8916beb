"""The shapes of the two kinds of results file, for msgspec to validate. Keys that aren't named here are ignored."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from audioref_conformance.engine.results import Result, Run, Seen, SubjectReport
from audioref_conformance.report.pages.timings import Role

Seconds = Annotated[float, Meta(ge=0, le=1e100)]


class Versioned(Struct):
    schema: Annotated[int, Meta(ge=1)]


class Series(Struct):
    """A ``y`` of None is a gap."""

    label: str
    x: Annotated[list[float], Meta(max_length=400)]
    y: Annotated[list[float | None], Meta(max_length=400)]

    def __post_init__(self) -> None:
        if len(self.x) != len(self.y):
            raise ValueError(f"x has {len(self.x)} values and y has {len(self.y)}")
        for position, (x, y) in enumerate(zip(self.x, self.y, strict=True)):
            if not (math.isfinite(x) and (y is None or math.isfinite(y))):
                raise ValueError(f"point {position} is ({x}, {y}): numbers must be finite, and a gap is a null y")


class Chart(Struct):
    series: Annotated[list[Series], Meta(max_length=8)]
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    style: Literal["lines", "points"] = "lines"


@dataclass(frozen=True)
class SavedResult(Result):
    chart: Chart | None = None


@dataclass(frozen=True)
class SavedSeen(Seen):
    rates: Chart | None = None


@dataclass(frozen=True)
class SavedSubject(SubjectReport):
    # Without the default, so that a misspelt key can't pass for a subject with no results.
    results: list[SavedResult] = field(kw_only=True)  # type: ignore[assignment]
    seen: SavedSeen | None = None

    def __post_init__(self) -> None:
        if len({result.id for result in self.results}) < len(self.results):
            raise ValueError(f"subject {self.name!r} has two results for one requirement")


@dataclass(frozen=True)
class SavedRun(Run):
    subjects: list[SavedSubject]  # type: ignore[assignment]


class Stats(Struct):
    median: Seconds
    q1: Seconds | None = None
    q3: Seconds | None = None


class BenchmarkRow(Struct):
    name: str
    stats: Stats
    group: str | None = None
    extra_info: dict[str, Any] = {}


class OurRow(Struct):
    """What our benchmarks put in ``extra_info``."""

    contender: str
    role: Role
    case: str = ""
    device: str = ""
    size: Any = None
    size_label: str = ""
    figures: dict[str, Any] = {}
    notes: list[str] = []


class OurMachine(Struct):
    torch: str = ""
    cpu: str = ""
    threads: int | None = None
    gpu: list[str] | None = None


class Cpu(Struct):
    brand_raw: str = ""


class Machine(Struct):
    python_version: str = ""
    cpu: Cpu | None = None
    audioref: OurMachine | None = None


class BenchmarkFile(Struct):
    machine_info: Machine
    benchmarks: list[BenchmarkRow]

"""What a benchmark is given, and the row that it leaves.

A benchmark times one *contender* on one *case* of a *group*. The contenders of a case are timed in the same run, so
their ratios hold where absolute times drift.
"""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch

from audioref_benchmarks.timing import time_rounds
from audioref_conformance import Trial

T = TypeVar("T")
SCHEMA = 1


@dataclass(frozen=True)
class Settings:
    """A run's options, as far as benchmarks see them. Unless ``timed``, work is tiny and runs once.

    Attributes:
        scratch: A folder for files, which is deleted when the run ends.
    """

    timed: bool
    threads: int
    scratch: Path
    audio: Path | None
    batch_size: int
    step_ms: float | None


@dataclass
class Row:
    """One contender on one case.

    Attributes:
        case: The input, in words, such as "N=32768 K=1024 D=8".
        role: "reference" (one for each case), "peer", "limit" (the work's core, alone), or "subject" (the user's).
        device: "cpu", "cuda" or "cpu replicas".
        size: A number, for groups that show growth. ``size_label`` says what it counts.
        durations: The seconds of each timed call.
        figures: Other measurements, by label with their unit, such as {"wrong answers (%)": 0.0}.
        rates: Amounts for each call, which become figures per second of the median time.
        extra: Further keys for the JSON's ``extra_info``.
    """

    group: str = ""
    case: str = ""
    contender: str = ""
    role: str = ""
    device: str = "cpu"
    size: float | None = None
    size_label: str = ""
    durations: list[float] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    rates: dict[str, float] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def median(self) -> float:
        return statistics.median(self.durations)

    def extra_info(self) -> dict[str, Any]:
        labels = {"case": self.case, "contender": self.contender, "role": self.role, "device": self.device}
        growth = {} if self.size is None else {"size": self.size, "size_label": self.size_label}
        figures = {label: amount / self.median for label, amount in self.rates.items()} | self.figures
        return {"schema": SCHEMA, **labels, **growth, "figures": figures, **self.extra}


class Measure:
    """A benchmark calls this once, or else ``record``.

    Attributes:
        run: The work, if it is yet to be timed in passes. It must stay callable after the benchmark has returned.
    """

    def __init__(self, settings: Settings, trial: Trial | None = None) -> None:
        self.settings, self.timed, self._trial = settings, settings.timed, trial
        self.row = Row()
        self.figures = self.row.figures
        self.run: Callable[[], object] | None = None

    @property
    def trial(self) -> Trial:
        """The subject as the conformance suite holds it."""
        assert self._trial, "only a benchmark of a subject has a trial"
        return self._trial

    def alive(self) -> None:
        """A subject's long work calls this now and then, so as not to be taken for a hang."""
        self.trial.restart_clock()

    def __call__(
        self, work: Callable[[], T], *, rounds: int = 0, gpus: Iterable[torch.device] = (), **labels: Any
    ) -> T:
        """Warm ``work`` up, and return that call's result. ``labels`` are fields of ``Row``.

        Args:
            rounds: Time so many calls now, for work that is too large to wait for its turns.
            gpus: Those that must finish before the clock stops. By default, a CUDA row waits for the current one.
        """
        self.record([], **labels)
        used = (set(gpus) or {torch.device("cuda")}) if self.row.device == "cuda" else set()

        def run() -> T:
            result = work()
            for gpu in used:
                torch.cuda.synchronize(gpu)
            return result

        result = run()
        if self.timed and rounds:
            self.row.durations = time_rounds(run, 0, rounds)
        elif self.timed:
            self.run = run
        return result

    def record(self, durations: list[float], **labels: Any) -> None:
        """For work that the benchmark has timed itself."""
        self.row = Row(**labels, durations=durations, figures=self.figures)

    def rate(self, label: str, amount: float) -> None:
        """Record ``amount`` per second of the median time as the figure ``label``."""
        self.row.rates[label] = amount

"""What a run found, and its JSON form."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from audioref_conformance.engine.requirement import Level

SCHEMA = 1
# The example of a hang or a crash in the smoke call.
FIRST_CALL = "on the first, plain call"

Status = Literal["pass", "fail", "known", "not_applicable", "skipped", "error"]
STATUSES: tuple[Status, ...] = ("pass", "fail", "known", "not_applicable", "skipped", "error")
CHECKED: tuple[Status, ...] = ("pass", "fail", "known")


@dataclass(frozen=True)
class Outcome:
    """What a worker says of one job.

    Attributes:
        answer: The pickled result, if the job was a call from ``Trial.on_other``.
        lost: Whether the job took its process with it, by a hang or a crash.
    """

    status: Status
    message: str = ""
    example: str = ""
    tier: str = ""
    cause: str = ""
    chart: dict[str, Any] | None = None
    hint: str = ""
    answer: bytes = b""
    lost: bool = False

    def known_for(self, reason: str) -> "Outcome":
        """As it is reported if a known-failures file gives ``reason`` for it. With none, it is unchanged."""
        if reason and self.status == "pass":
            message = f"unexpected pass: it is listed as a known failure ({reason})\n{self.message}"
            return replace(self, message=message.strip())
        return replace(self, status="known") if reason and self.status == "fail" else self


@dataclass(frozen=True)
class Result:
    """One requirement on one subject.

    Attributes:
        message: The values at fault, the reason why nothing was checked, or remarks on a pass.
        example: The smallest failing input that was found.
        rerun: What to run to repeat this check alone.
        rule: What the requirement asks.
        harm: What breaking it does to training.
        tier: Where it ran, for kinds that have tiers.
        known_reason: The reason in the known-failures file. With status ``pass``, it marks an unexpected pass.
        hint: A trait that may be declared wrongly, or not at all. It never changes the status.
        cause: Where an exception, a crash or a hang lies. A subject's results that share it are one finding.
        chart: The evidence as a picture, in the form of ``Chart.to_json``.
        headline: What is wrong if it fails, where the requirement itself gives the words.
    """

    id: str
    level: Level
    status: Status
    message: str = ""
    example: str = ""
    rerun: str = ""
    rule: str = ""
    harm: str = ""
    tier: str = ""
    known_reason: str = ""
    seconds: float = 0.0
    hint: str = ""
    cause: str = ""
    chart: Any = field(default=None, repr=False, hash=False)
    headline: str = ""

    @property
    def finding(self) -> str:
        return f"{self.example}: {self.message}" if self.example else self.message

    @property
    def unexpected_pass(self) -> bool:
        return self.status == "pass" and bool(self.known_reason)

    def breaks_run(self, strict: bool) -> bool:
        return self.status == "fail" and (strict or self.level == "must")


@dataclass(frozen=True)
class Lane:
    """One rank in one launch. Each list has the numbers of the updates after which such a thing happened."""

    label: str
    steps: list[int]
    epochs: list[int]
    validations: list[int]
    saves: list[int]
    restarts: list[int]


@dataclass(frozen=True)
class Seen:
    """What a rehearsal saw. ``rates`` is a chart, in the form of ``Chart.to_json``."""

    sentences: list[str]
    timeline: list[Lane]
    rates: Any = None


@dataclass(frozen=True)
class SubjectReport:
    """The results of one subject: iterate over them, or look one up by id. Only a rehearsal has ``seen``."""

    name: str
    kind: str
    target: str = ""
    traits: dict[str, Any] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    seen: Seen | None = None

    def __iter__(self) -> Any:
        return iter(self.results)

    def __getitem__(self, requirement_id: str) -> Result:
        return {result.id: result for result in self.results}[requirement_id]

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "fail"]

    @property
    def is_blocked(self) -> bool:
        """Whether hangs or crashes ended its checks before any had passed."""
        blocked = any(result.status == "skipped" and result.cause for result in self.results)
        return blocked and all(result.status != "pass" for result in self.results)

    def passed(self, strict: bool = False) -> bool:
        """Whether ``audioref check`` would exit with 0."""
        return _exit_code([self], strict) == 0

    def __bool__(self) -> bool:
        return self.passed()


@dataclass(frozen=True)
class Run:
    """``environment`` holds torch, device, seed, profile, python, platform, gpu, gpu_count, backend and audioref."""

    environment: dict[str, Any]
    subjects: list[SubjectReport]

    @property
    def results(self) -> list[Result]:
        return [result for subject in self.subjects for result in subject.results]

    @property
    def summary(self) -> dict[str, int]:
        counts = Counter(result.status for result in self.results)
        totals = {"checked": sum(counts[status] for status in CHECKED), "total": len(self.results)}
        return totals | {status: counts[status] for status in STATUSES}

    def exit_code(self, strict: bool) -> int:
        return _exit_code(self.subjects, strict)

    def to_json(self) -> dict[str, Any]:
        subjects = [asdict(subject) for subject in self.subjects]
        return {"schema": SCHEMA, "environment": self.environment, "summary": self.summary, "subjects": subjects}


def _exit_code(subjects: list[SubjectReport], strict: bool) -> int:
    results = [result for subject in subjects for result in subject.results]
    statuses = {result.status for result in results}
    if "error" in statuses or statuses.isdisjoint(CHECKED):
        return 2
    if any(result.breaks_run(strict) for result in results):
        return 1
    return 2 if any(subject.is_blocked for subject in subjects) else 0

"""Events of training: losses, backward passes and steps."""

from dataclasses import dataclass

from audioref_conformance.rehearsal.events.base import Event


@dataclass
class LossSeen(Event):
    """A loss with a gradient was at hand at a backward pass, which ``reached`` it or not."""

    what: str
    line: str
    reached: bool


@dataclass
class TermWithoutGradient(Event):
    """The total that a backward pass starts from has a term that is no part of the graph."""

    line: str
    value: float


@dataclass
class MeanOfTokens(Event):
    """A sum over ``count`` tokens was divided by that count. ``gradient`` is what the backward pass gave the mean."""

    line: str
    count: float
    gradient: float


@dataclass
class Backward(Event):
    """A backward pass.

    Attributes:
        kept_graphs: The number of earlier updates whose graphs are still in memory.
        first_used: Of the parameters that it ``reached``, the one that the forward pass used first.
    """

    number: int
    line: str
    loss: float
    scaled: bool
    reached: frozenset[str]
    kept_graphs: int
    first_used: str = ""


@dataclass
class SkipsEveryStep(Event):
    """A ``GradScaler`` has skipped so many steps in a row that no scale will do."""


@dataclass
class Clipped(Event):
    """Gradients were clipped. ``while_scaled`` is their loss scale, if they were unscaled only afterwards."""

    line: str
    while_scaled: float | None


@dataclass(frozen=True)
class OptimizerFacts:
    type: str
    line: str
    parameters: tuple[str, ...]


@dataclass(frozen=True)
class SchedulerFacts:
    """A scheduler.

    Attributes:
        bases: The names of its class and of those that it derives from.
        numbers: Its settings and counters, by name.
        full_rate: The rate that it scales, or 0 if that isn't known.
        waits_at: A line of the script that steps a scheduler only at certain counts, if there is one.
        stepped_at: One that steps a scheduler whenever it is reached.
    """

    bases: tuple[str, ...]
    line: str
    optimizer: str
    position: int
    numbers: dict[str, float]
    full_rate: float
    waits_at: str
    stepped_at: str


@dataclass
class Optimizers(Event):
    """All that exist now, by a key that is the same on other ranks and after a restart."""

    by_key: dict[str, OptimizerFacts]


@dataclass
class Step(Event):
    """An optimiser is about to take its step number ``number``, counted from 1.

    Attributes:
        sources: By the number of each backward pass, the parameters whose gradients hold a part from it.
        stale: Parameters whose gradients hold what an earlier step has used.
        skips: The steps that a ``GradScaler`` has skipped so far.
    """

    optimizer: str
    number: int
    line: str
    rates: tuple[float, ...]
    has_gradient: bool
    sources: dict[int, tuple[str, ...]]
    stale: tuple[str, ...]
    schedulers: tuple[SchedulerFacts, ...]
    skips: int


@dataclass
class Waited(Event):
    """How often the host has waited for a simulated device since the step before, by operation and line."""

    causes: dict[str, int]

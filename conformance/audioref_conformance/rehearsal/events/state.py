"""Events of what a run has learned: its weights, their averages, and its checkpoints."""

from dataclasses import dataclass

from audioref_conformance.rehearsal.events.base import Digests, Event


@dataclass
class Weights(Event):
    """An optimiser's parameters and its own state, after ``steps`` steps and all that the script did to them since."""

    optimizer: str
    steps: int
    parameters: Digests
    state: Digests
    not_finite: tuple[str, ...]
    sharded: tuple[str, ...]


@dataclass
class State(Event):
    """What a run keeps beside its optimisers, as a round of training begins or a checkpoint is written.

    Attributes:
        scales: Each ``GradScaler``'s scale, and the good steps since that last changed.
        averages: Tensors that follow a parameter closely, as ``(parameter, device, digest)``. None if not looked for.
        parameters: In a resumed launch, the digests of all parameters, both whole and quick.
    """

    buffers: Digests
    not_finite: tuple[str, ...]
    scales: tuple[tuple[float, int], ...]
    averages: frozenset[tuple[str, str, int]] | None
    parameters: frozenset[int]


@dataclass
class CloseToWeights(Event):
    """The tensors that lie close to a parameter early in the run. One that stays as it is then is no average."""

    digests: frozenset[int]


@dataclass
class AverageMoved(Event):
    """An average of ``parameter`` has changed since the last backward pass or step. ``number`` tells which."""

    parameter: str
    number: int


@dataclass
class AverageIdle(Event):
    """The average of ``parameter`` hasn't changed in the first few updates, and won't."""

    parameter: str
    cause: str


@dataclass
class AveragesWeights(Event):
    """The script has code that averages the ranks' weights, as local SGD does. Unless ``in_use``, it may be dead."""

    line: str
    in_use: bool


@dataclass
class WeightApplied(Event):
    """After the ranks had gathered something, ``parameters`` were multiplied with an ``input`` of this digest."""

    parameters: tuple[str, ...]
    input: int


@dataclass
class Saved(Event):
    """Weights or an optimiser's state were written to ``path``. The rest is the run's, just then."""

    path: str
    line: str
    holds_parameters: bool
    holds_optimizer: bool
    weights: tuple[Weights, ...]
    state: State
    skips: int


@dataclass
class Moved(Event):
    source: str
    destination: str


@dataclass
class Opened(Event):
    """A resumed launch reads one of the first launch's checkpoint files."""

    path: str

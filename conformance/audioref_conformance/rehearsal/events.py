"""What the recorder tells of a process. Tensors appear as digests, and places in the user's code as ``file:line``.

A *step* is one call of an optimiser's ``step``. An *update* is a round of the training loop: the number of updates is
the most steps that any one optimiser has taken.
"""

import time
from dataclasses import dataclass, field

from audioref_conformance.engine.feeding import Split
from audioref_conformance.rehearsal.parts import Origin, Part

Digests = dict[str, int]


def size_of(digest: int) -> int:
    """The number of values that a tensor's digest was taken from."""
    return digest >> 32


@dataclass
class Event:
    time: float = field(default_factory=time.time, kw_only=True)
    update: int = field(default=0, kw_only=True)


# The process


@dataclass
class Started(Event):
    """Python has started."""

    executable: str


@dataclass
class TorchImported(Event):
    torch: str
    python: str


@dataclass
class Joined(Event):
    rank: int
    world_size: int


@dataclass
class JoinsUnevenRanks(Event):
    """The script uses torch's ``Join``."""


@dataclass
class Collective(Event):
    name: str
    values: int
    line: str


@dataclass
class Crashed(Event):
    """``cause`` is the exception with its lines. ``unsimulated`` says that it asked for what only a real GPU does."""

    types: tuple[str, ...]
    cause: str
    line: str
    unsimulated: bool


@dataclass
class Refused(Event):
    """The guard stopped the process before it could ``action`` a file that existed before."""

    action: str
    path: str
    line: str


@dataclass
class RecorderFailed(Event):
    """Our own bug, after which events of the types named in ``spoiled`` can't be trusted."""

    cause: str
    spoiled: tuple[str, ...]


@dataclass
class Progress(Event):
    """After a step. ``epochs`` has the updates after which the first few epochs began, and ``epoch``
    counts them all.
    """

    epoch: int
    epochs: tuple[int, ...]
    has_epochs: bool


@dataclass
class Stopped(Event):
    """The rank has shown enough, and waits to be ended."""


# Models


@dataclass(frozen=True)
class ModuleFacts:
    """``is_norm`` marks batch and instance norms, whose statistics may stay on each rank."""

    type: str
    line: str
    is_norm: bool


@dataclass
class Census(Event):
    """Modules and the sizes of trainable parameters, by dotted name. A later census adds to the earlier ones,
    less the models that it has ``renamed``.
    """

    modules: dict[str, ModuleFacts]
    shapes: dict[str, tuple[int, ...]]
    renamed: list[str] = field(default_factory=list)


@dataclass
class Called(Event):
    """A module was called from outside any other.

    Attributes:
        differentiable: Whether its output has a gradient, or a backward pass ran inside it.
        modes: For each module in it that behaves differently in evaluation, whether it was in training mode.
        changed: The buffers and parameters that the call changed. Buffers have their new digests.
        first_used: Parameters whose modules ran with gradients on, for the first time.
        first_bypassed: Those whose modules first ran with gradients off, inside a call that has them on.
    """

    module: str
    line: str
    training: bool
    differentiable: bool
    modes: dict[str, bool]
    changed: Digests
    first_used: tuple[str, ...]
    first_bypassed: tuple[str, ...]


@dataclass
class Noise(Event):
    """A random tensor, drawn outside the loader. ``digest`` is None if it is too small to tell a repeat from chance."""

    line: str
    digest: int | None
    is_dropout: bool


# Training


@dataclass
class Backward(Event):
    """A backward pass. ``kept_graphs`` counts the earlier updates whose graphs are still in memory."""

    number: int
    line: str
    loss: float
    scaled: bool
    reached: frozenset[str]
    kept_graphs: int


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
class Weights(Event):
    """An optimiser's parameters and its own state, after ``steps`` steps and all that the script did to them since."""

    optimizer: str
    steps: int
    parameters: Digests
    state: Digests
    not_finite: tuple[str, ...]
    sharded: tuple[str, ...]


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
class BuffersMoved(Event):
    """A call of ``module`` changed its own buffers. ``backwards`` counts the backward passes before it."""

    module: str
    line: str
    input: int
    backwards: int


@dataclass(frozen=True)
class CodeUsage:
    """So many ``vectors`` have ``used`` so many of a codebook's ``size`` codes."""

    used: int
    size: int
    vectors: int


@dataclass
class CodesUsed(Event):
    """In all training so far, by the module's quoted name, and the stage if it has several."""

    by_codebook: dict[str, CodeUsage]


@dataclass
class Waited(Event):
    """How often the host has waited for a simulated device since the step before, by operation and line."""

    causes: dict[str, int]


@dataclass
class CloseToWeights(Event):
    """The tensors that lie close to a parameter early in the run. One that stays as it is then is no average."""

    digests: frozenset[int]


@dataclass
class AverageMoved(Event):
    """The average of ``parameter`` has changed since the last backward pass or step."""

    parameter: str


@dataclass
class Probed(Event):
    """A copy of the process tried ``claim`` on something. ``holds`` is None if it couldn't tell, and then
    ``finding`` says why. With no claim, it only says that a copy is at work.
    """

    claim: str = ""
    holds: bool | None = True
    finding: str = ""


@dataclass
class PartSeen(Event):
    """Something that a target can be written for."""

    part: Part


@dataclass
class OriginSeen(Event):
    origin: Origin


# Checkpoints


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


# Data


@dataclass(frozen=True)
class LoaderFacts:
    """A ``DataLoader``.

    Attributes:
        number: Tells the process's loaders apart. One that is made anew at the same line, of the same dataset, keeps
            it.
        items: The dataset's length, and ``batches`` the loader's, where they have one.
        sampler: The name of the class that orders the items; empty for a stream.
        plain_batches: Whether batches are consecutive runs of that sampler's items.
        replaces: Whether that sampler, or one that it wraps, says that it draws with replacement.
        ignores_index: Whether the dataset's source shows that it picks its items by itself.
    """

    dataset: str
    number: int
    line: str
    items: int | None
    batches: int | None
    batch_size: int | None
    workers: int
    sampler: str
    plain_batches: bool
    replaces: bool
    ignores_index: bool


@dataclass
class PassBegan(Event):
    """A pass over a loader begins.

    Attributes:
        is_restart: Whether the script reads the loader over and over, as one endless stream.
        updates_norms: Whether it is made to measure the statistics of norms anew, as by torch's ``update_bn``.
    """

    number: int
    loader: LoaderFacts
    is_restart: bool
    updates_norms: bool


@dataclass
class Workers(Event):
    number: int
    pids: tuple[int, ...]


@dataclass
class Fetched(Event):
    """The script got a batch of the pass ``number``. ``rows`` has digests of its largest tensor's rows."""

    number: int
    indices: tuple[int, ...]
    rows: tuple[int, ...]
    kept_batches: int


@dataclass
class Order(Event):
    """The indices of a pass, batch by batch, also beyond where it was cut.

    Attributes:
        whole: Whether they are all there.
        are_positions: Whether they are positions in the dataset, and not digests of other keys.
        entries: A digest of the dataset's own entry at each position, such as its path, if it has a list of them.
        name_files: Whether those entries hold paths, and so mean the same in another dataset.
        fingerprint: Differs between datasets whose positions may mean different items.
    """

    number: int
    batches: list[tuple[int, ...]]
    whole: bool
    are_positions: bool
    entries: list[int] | None
    name_files: bool
    fingerprint: int


@dataclass
class PassEnded(Event):
    """``is_replayed`` says that ``itertools.cycle`` has kept its batches, and gives those from now on."""

    number: int
    is_replayed: bool


@dataclass
class BatchTimed(Event):
    """A copy of the process has made a batch of the loader with this number, or has met a ``failure``."""

    loader: int
    split: Split | None
    failure: str = ""


@dataclass
class Shortened(Event):
    """The script was given a shorter pass, or a shorter length of one, than it has."""


@dataclass(frozen=True)
class Heard:
    """A stretch of a recording that went into a batch, in seconds.

    Attributes:
        stretch: None if the whole file was read, and what became of it can't be seen.
        verbatim: Whether its samples are in the batch as they were read, but for a gain. None if that can't be seen.
    """

    path: str
    rate: int | None
    stretch: tuple[float, float] | None
    verbatim: bool | None


@dataclass
class Loaded(Event):
    """A batch was made, here or in a worker.

    Attributes:
        draws: For each generator that it drew from, a digest of where in which stream it began.
        files: The files that it opened, in order.
    """

    indices: tuple[int, ...]
    draws: Digests
    files: tuple[str, ...]
    heard: tuple[Heard, ...]

"""Events of loaders: their passes, their batches, and what went into those."""

from dataclasses import dataclass

from audioref_conformance.engine.feeding import Split
from audioref_conformance.rehearsal.events.base import Digests, Event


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
        may_be_left: Whether the script's loop over it could stop before its end.
    """

    number: int
    loader: LoaderFacts
    is_restart: bool
    updates_norms: bool
    may_be_left: bool = False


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

"""Events of a process: its start, its rank, its progress and its end."""

from dataclasses import dataclass

from audioref_conformance.rehearsal.events.base import Event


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

"""Events of modules: their calls and draws, and what is found out about them in place."""

from dataclasses import dataclass, field

from audioref_conformance.rehearsal.events.base import Digests, Event
from audioref_conformance.rehearsal.parts import Origin, Part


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
        validates: Whether it doesn't train, and the script's names say that it is part of validation.
    """

    module: str
    line: str
    training: bool
    differentiable: bool
    modes: dict[str, bool]
    changed: Digests
    first_used: tuple[str, ...]
    first_bypassed: tuple[str, ...]
    validates: bool = False


@dataclass
class Noise(Event):
    """A random tensor, drawn outside the loader. ``digest`` is None if it is too small to tell a repeat from chance."""

    line: str
    digest: int | None
    is_dropout: bool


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

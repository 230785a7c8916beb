"""The parts that a run used, as data from which a target can be written."""

from dataclasses import dataclass
from typing import Any

from audioref_conformance.rehearsal.values import Made, Missing

THE_DATASET = Missing("the dataset")


@dataclass
class Origin:
    """Where the script ran, what it imported from, and the values of its global variables."""

    folder: str
    paths: list[str]
    script: str
    package: str
    variables: dict[str, Any]


@dataclass
class Part:
    """``name`` is its class's or function's, and ``where`` says which one it is in the run."""

    name: str
    where: str
    recipe: Made | Missing


@dataclass
class ModulePart(Part):
    """``call`` has the arguments of a call by name, with ``Missing`` for its tensors. ``size`` counts its weights."""

    size: int
    call: dict[str, Any]


@dataclass
class Quantizer(ModulePart):
    """``shape`` is its input's. ``loop_moves_it`` says that its buffers changed between two of its calls."""

    shape: tuple[int, ...]
    codes: int | None
    is_stack: bool
    loop_moves_it: bool


@dataclass
class Marks:
    """How the argument ``name`` tells real frames: as lengths, as shares of the width, or as a mask of two values."""

    name: str
    form: str
    dtype: str
    shape: tuple[int, ...] = ()
    real: float = 1
    padding: float = 0


@dataclass
class Padded(ModulePart):
    """``data`` names the padded argument. Without ``marks``, it takes more tensors than that and its lengths."""

    data: str = ""
    marks: Marks | None = None
    shape: tuple[int, ...] = ()
    time_axis: int = -1
    pads_with_zeros: bool = False
    takes_ids: bool = False


@dataclass
class MelFrontEnd(Part):
    """A module and its ``method``; or else a function, whose ``recipe`` lacks its first argument, the wave."""

    method: str
    in_loss: bool


@dataclass
class Sampler(Part):
    items: int | None
    gives_batches: bool


@dataclass
class Dataset(Part):
    """``loader`` is the number of its loader."""

    loader: int

"""Tells of a weight average that doesn't move.

A frozen teacher, or an average that starts late, looks the same. So the script must call it an average, and either
compute its update in vain or have no line that could update it.
"""

import linecache
import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import AverageIdle
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import census, moments, source
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation
from audioref_conformance.rehearsal.recorder.tensors import has_plain_values, quick_digest, sample, tensors_in

_AVERAGE = re.compile(r"(?<![a-z])ema(?![a-z])|EMA|Ema(?![a-z])|[Aa]verage|shadow")
_BLENDS = re.compile("(_foreach_)?(mul|lerp)_?")
_LAST_UPDATE, _FEWEST_BLENDS = 5, 3
# Nearer to the weights than this, a sound update with a decay of 0.99999 may be lost in float32's rounding.
_LEAST_GAP = 1e-2


@dataclass
class _Copy:
    parameter: Tensor
    tensor: weakref.ref[Tensor]
    digest: int
    blended: dict[int, str] = field(default_factory=dict)  # The line, by update.


_copies: dict[int, _Copy] = {}  # By address, since `.data` is another tensor.


def watch(followers: list[tuple[Tensor, Tensor]]) -> None:
    """Only the copies of the largest matrix: an average may leave others out."""
    largest = max((parameter for parameter, _ in followers), key=Tensor.numel, default=None)
    for parameter, tensor in followers:
        if parameter is largest:
            _copies[tensor.data_ptr()] = _Copy(parameter, weakref.ref(tensor), quick_digest(tensor))


@on_operation(lambda operation: bool(_BLENDS.fullmatch(name_of(operation))))
def _note_blend(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    for tensor in tensors_in(list(args)) if _copies else ():
        if not tensor.is_sparse and has_plain_values(tensor) and (copy := _copies.get(tensor.data_ptr())):
            place = lines.place_here(libraries_too=True)
            if _AVERAGE.search(linecache.getline(*place) + _holder_of(copy)):
                copy.blended[run.updates] = lines.shown(place)


def _holder_of(copy: _Copy) -> str:
    """The variable of the model that holds it, if one does."""
    tensor = copy.tensor()
    return census.name_of(tensor).partition(".")[0] if tensor is not None and census.is_named(tensor) else ""


@moments.step_began.listen
def _tell_of_idle_averages(optimizer: Any) -> None:
    while _copies and run.updates >= _LAST_UPDATE:
        _, copy = _copies.popitem()
        if (tensor := copy.tensor()) is None or quick_digest(tensor) != copy.digest:
            continue
        old, new = (sample(each).cpu().float() for each in (tensor, copy.parameter))
        name, holder = census.name_of(copy.parameter), _holder_of(copy)
        if len(copy.blended) >= _FEWEST_BLENDS and (old - new).norm() > _LEAST_GAP * new.norm():
            tell(AverageIdle(name, f"its update at {copy.blended.popitem()[1]} is not stored, or is rounded away"))
        elif _AVERAGE.search(holder) and source.never_updates(holder, source.users_files()):
            tell(AverageIdle(name, f"no line updates `{holder}`"))

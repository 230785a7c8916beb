"""Recognises the calls of quantisers, and tells how many of each codebook's codes training has used."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from audioref_conformance.rehearsal.events import CodesUsed, CodeUsage
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import census, moments
from audioref_conformance.rehearsal.recorder.hooks import Call
from audioref_conformance.rehearsal.recorder.tensors import tensors_in

_QUANTIZER = re.compile(r"(?i:quanti[sz]|codebook)|VQ|FSQ|LFQ")
_SIZE_NAMES = ("codebook_size", "num_embeddings", "num_codes", "n_codes", "n_embed", "n_e", "bins", "size")
_MOST_CODES = 2**20


@dataclass(eq=False)
class Coding:
    """A call that gave indices for the vectors of ``x``. ``inner`` are the like calls that it made."""

    call: Call
    x: Tensor
    indices: Tensor
    inner: list["Coding"] = field(default_factory=list)

    @property
    def has_index_per_vector(self) -> bool:
        return any(self.indices.numel() * width == self.x.numel() for width in self.x.shape[1:])


# (a Coding): a quantiser that is part of no other has returned, in training.
coded = moments.Moment()

_open: list[tuple[Call, list[Coding]]] = []
_counts: dict[str, Tensor] = {}


@functools.cache
def _is_quantizer(kind: type) -> bool:
    return bool(_QUANTIZER.search(kind.__name__))


def size_of(module: nn.Module) -> int | None:
    """The number of its codes: as an attribute says, or else the rows of its one table."""
    stated = [value for name in _SIZE_NAMES if type(value := getattr(module, name, None)) is int]
    tables = [*module.named_parameters(), *module.named_buffers()]
    rows = {table.shape[-2] for name, table in tables if table.ndim > 1 and re.search("emb|code", name)}
    return stated[0] if stated else rows.pop() if len(rows) == 1 else None


@moments.call_began.listen
def _begin(call: Call) -> None:
    if call.is_outermost:
        _open.clear()  # A call that raised has never ended.
    if call.module.training and _is_quantizer(type(call.module)):  # type: ignore[arg-type]
        _open.append((call, []))


@moments.call_ended.listen
def _end(call: Call) -> None:
    if not _open or _open[-1][0] is not call:
        return
    inner = _open.pop()[1]
    x = next((each for each in tensors_in([call.args, call.kwargs]) if each.is_floating_point()), None)
    whole = [each for each in tensors_in(call.output) if each.dtype in (torch.long, torch.int) and each.ndim]
    found = inner if x is None or not whole else [Coding(call, x, max(whole, key=Tensor.numel), inner)]
    if found and not inner:
        _count(found[0])
    for coding in found:
        _open[-1][1].append(coding) if _open else coded(coding)


def _count(coding: Coding) -> None:
    size, name = size_of(coding.call.module), census.name_of(coding.call.module)
    stages = {f"`{name}`": coding.indices} if coding.has_index_per_vector else {}
    stages = stages or {f"`{name}` (stage {number})": each for number, each in enumerate(_stages_of(coding))}
    for codebook, indices in stages.items() if size and size <= _MOST_CODES else ():
        counts = indices[indices >= 0].cpu().bincount(minlength=size or 0)  # Padding gets -1.
        if len(counts) == size == len(_counts.get(codebook, counts)):
            _counts[codebook] = counts + _counts.get(codebook, 0)


def _stages_of(coding: Coding) -> tuple[Tensor, ...]:
    """The indices of a stack that doesn't call its stages as modules, if their axis is clear."""

    def without(shape: torch.Size, axis: int) -> torch.Size:
        return shape[:axis] + shape[axis + 1 :]

    positions = [without(coding.x.shape, axis) for axis in range(1, coding.x.ndim)]
    axes = [axis for axis in range(coding.indices.ndim) if without(coding.indices.shape, axis) in positions]
    return coding.indices.unbind(axes[0]) if len(axes) == 1 else ()


@moments.step_ended.listen
def _tell_of_usage(optimizer: Any) -> None:
    if _counts:
        usage = {name: CodeUsage(int(n.count_nonzero()), len(n), int(n.sum())) for name, n in _counts.items()}
        tell(CodesUsed(usage))

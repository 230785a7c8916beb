"""Tells when codebooks and weight averages move."""

import weakref
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import AverageMoved, BuffersMoved, CloseToWeights
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import averages, census, idle_averages, moments
from audioref_conformance.rehearsal.recorder.hooks import Call
from audioref_conformance.rehearsal.recorder.moments import is_early, run
from audioref_conformance.rehearsal.recorder.tensors import digest, quick_digest, tensors_in


def _own_buffers(module: nn.Module) -> list[int]:
    """Norms see real and made batches in turn, and spectral norm moves at every call, both by design."""
    if isinstance(module, nn.modules.batchnorm._NormBase):
        return []
    buffers = census.kept_buffers(module, recurse=False)
    return [quick_digest(each) for name, each in buffers if each.ndim > 1 and not name.endswith(("_u", "_v"))]


@moments.call_began.listen
def _note_buffers(call: Call) -> None:
    if is_early() and (buffers := _own_buffers(call.module)):
        call.notes["own buffers"] = buffers


@moments.call_ended.listen
def _tell_if_moved(call: Call) -> None:
    if "own buffers" in call.notes and _own_buffers(call.module) != call.notes["own buffers"]:
        given = hash(tuple(map(quick_digest, tensors_in([call.args, call.kwargs]))))
        tell(BuffersMoved(census.name_of(call.module), lines.line_here(), given, run.backwards))


@dataclass
class _Average:
    parameter: str
    tensor: weakref.ref[Tensor]
    digest: int


class _Search:
    is_done = False


_averages: list[_Average] = []


@moments.step_began.listen
def _find_averages(optimizer: Any) -> None:
    """Once, since it is slow: by now they exist, and still lie close to the weights."""
    if run.updates == 1 and is_early() and not _Search.is_done:
        _Search.is_done = True
        followers = list(averages.followers())
        tell(CloseToWeights(frozenset(digest(tensor) for _, tensor in followers)))
        idle_averages.watch(followers)
        # One matrix stands for each model. It may have several copies, such as an average and a frozen teacher.
        chosen = {census.name_of(parameter).partition(".")[0]: id(parameter) for parameter, _ in followers}
        for parameter, tensor in followers:
            if id(parameter) in chosen.values():
                _averages.append(_Average(census.name_of(parameter), weakref.ref(tensor), quick_digest(tensor)))


@moments.backward_began.listen
@moments.step_began.listen
def _tell_if_average_moved(*_: Any) -> None:
    for number, average in enumerate(_averages) if is_early() else ():
        if (tensor := average.tensor()) is not None and (now := quick_digest(tensor)) != average.digest:
            average.digest = now
            tell(AverageMoved(average.parameter, number))

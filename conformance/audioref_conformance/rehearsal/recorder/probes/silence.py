"""Puts a batch with one silent, unlabelled item through the script's own step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Probed
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import moments, scaling
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation
from audioref_conformance.rehearsal.recorder.probes import copies
from audioref_conformance.rehearsal.recorder.tensors import is_finite, tensors_in, wave_rows

CLAIMS = ("survives_silence",)
_NO_LABEL = -100
# They hold what was in memory, or an infinity that was asked for.
_NOT_COMPUTED = (
    "empty",
    "new_empty",
    "full",
    "new_full",
    "fill",
    "masked_fill",
    "scalar_tensor",
    "resize",
    "lift_fresh",
)


class _Probe:
    change = ""
    culprit = ""
    inputs_are_finite = False


_forward_lines: dict[int, str] = {}


def _waves_and_labels(batch: Any) -> tuple[list[Tensor], list[Tensor]]:
    rows = [tensor for tensor in tensors_in(batch) if tensor.ndim > 1]
    labels = [tensor for tensor in rows if tensor.dtype == torch.long and (tensor == _NO_LABEL).any()]
    return [tensor for tensor in rows if len(wave_rows(tensor))], labels


def suits(batch: Any) -> bool:
    return any(_waves_and_labels(batch))


def begin(batch: Any) -> None:
    moments.observe(_begin, batch)


def _begin(batch: Any) -> None:
    waves, labels = _waves_and_labels(batch)
    for tensors, value in ((waves, 0), (labels, _NO_LABEL)):
        for tensor in tensors:
            tensor.data[0] = value
    _Probe.change = " and ".join(["silent"] * bool(waves) + ["without labels"] * bool(labels))
    on_operation(_computes, before=True)(_note_inputs)
    on_operation(_computes)(_find_culprit)
    moments.backward_ended.listen(_judge)


def _computes(operation: Any) -> bool:
    return not (operation.is_view or name_of(operation).startswith(_NOT_COMPUTED))


def _note_inputs(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: None) -> None:
    _Probe.inputs_are_finite = not _Probe.culprit and all(map(is_finite, tensors_in(list(args))))


def _find_culprit(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    node = torch._C._current_autograd_node()
    if node is None:
        _forward_lines[torch._C._autograd._get_sequence_nr() - 1] = lines.line_here(libraries_too=True)
    if not _Probe.inputs_are_finite:
        return
    # Further results of a forward operation are its workspace.
    wrong = [tensor for tensor in list(tensors_in(result))[: None if node else 1] if not is_finite(tensor)]
    # Half precision overflows under a loss scale, which the scaler is there for.
    if not wrong or (wrong[0].dtype == torch.half and not wrong[0].isnan().any()):
        return
    what = "NaN" if wrong[0].isnan().any() else "infinity"
    if node is None:
        _Probe.culprit = f"The first {what} is made by {name_of(operation)} at {lines.line_here(libraries_too=True)}"
    else:
        forward = node.name().partition("Backward")[0].lower()
        line = _forward_lines.get(node._sequence_nr(), "an unknown line")
        _Probe.culprit = f"The first {what} is made by the gradient of {forward} at {line}"


def _judge(roots: list[Tensor], nodes: Any, leaves: list[Tensor]) -> None:
    losses_hold = all(map(is_finite, roots))
    holds = losses_hold and all(leaf.grad is None or is_finite(leaf.grad) for leaf in leaves)
    if holds:
        _Probe.culprit = ""
        tell(Probed(CLAIMS[0]))
    elif _Probe.culprit or not scaling.is_scaled():
        what = "the gradient of the loss" if losses_hold else "the loss"
        found = f"with one item of the batch {_Probe.change}, {what} at {lines.line_here()} is not finite"
        tell(Probed(CLAIMS[0], False, ". ".join(filter(None, [found, _Probe.culprit]))))
        copies.end()
    else:
        tell(Probed(CLAIMS[0], None, "the silent item overflows half precision, so the GradScaler would skip its step"))

"""Finds means over a batch's tokens, and how much the backward pass makes of each."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.autograd.graph import Node

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import MeanOfTokens
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.moments import is_early, observe
from audioref_conformance.rehearsal.recorder.operations import name_of, on_operation

_MEAN = 1  # As ATen's losses number their reductions.
_SUMS = ("Sum", "NllLoss", "MseLoss", "SmoothL1Loss", "BinaryCrossEntropy")

_means: list[tuple[Tensor, str, float]] = []


def _note(mean: Tensor, count: float) -> None:
    if is_early() and mean.numel() == 1 and count > 1:
        _means.append((mean, lines.line_here(), count))


@on_operation(lambda operation: name_of(operation) in ("nll_loss_forward", "nll_loss2d_forward"))
def _note_cross_entropy(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    scores, _, class_weights, reduction = args[:4]
    if scores.requires_grad and reduction == _MEAN and class_weights is None:
        _note(result[0], float(result[1]))


@on_operation(lambda operation: name_of(operation) == "div")
def _note_division(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Tensor) -> None:
    total, count = args[:2]
    is_sum = result.numel() == 1 and (node := getattr(total, "grad_fn", None)) and node.name().startswith(_SUMS)
    if is_sum and not getattr(count, "requires_grad", False) and abs(float(count) - round(float(count))) < 1e-3:
        _note(result, round(float(count)))


@on_operation(lambda operation: name_of(operation) in ("mean", "mse_loss", "smooth_l1_loss"))
def _note_mean_of_selection(operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Tensor) -> None:
    is_mean = name_of(operation) == "mean" or len(args) < 3 or args[2] == _MEAN
    node = args[0].grad_fn if result.numel() == 1 and is_mean else None
    for _ in range(4):  # Past a difference and its square, to where a mask picked the tokens.
        if node is not None and node.name().startswith(("IndexBackward", "MaskedSelect")):
            return _note(result, args[0].numel())
        node = next((earlier for earlier, _ in node.next_functions if earlier), None) if node else None


@moments.backward_began.listen
def _watch_means(roots: list[Tensor], nodes: list[Node], leaves: list[Tensor]) -> None:
    def watch(node: Node, line: str, count: float) -> None:
        def tell_of(gradient: Tensor | None) -> None:
            if gradient is not None:
                tell(MeanOfTokens(line, count, float(gradient)))

        node.register_prehook(lambda gradients: observe(tell_of, gradients[0]))

    graph = set(nodes) if _means else set()
    for mean, line, count in _means:
        if mean.grad_fn is not None and mean.grad_fn in graph:
            watch(mean.grad_fn, line, count)
    _means[:] = [each for each in _means if is_early() and each[0].grad_fn not in graph]


@moments.fetch_ended.listen
def _forget_means(*_: Any) -> None:
    _means.clear()

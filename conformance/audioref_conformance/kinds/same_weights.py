"""For ``audioref diff --against``: gives two subjects the same weights, and sets their outputs side by side."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from audioref_conformance.engine.difference import Within
from audioref_conformance.kinds.model_calls import gradients_of
from audioref_conformance.kinds.toolkit import NotApplicable, Trial
from audioref_conformance.laws.rounding import fixed_draws, gaussian, peak, rounding

# By name, a subject's parameter and the one that it stands for in the other subject.
Pairs = dict[str, tuple[Tensor, Tensor]]
Observation = Mapping[str, Tensor]


def other_trial(trial: Trial[Any]) -> Trial[Any]:
    if trial.against is None:
        raise NotApplicable("this kind has no one right output; --against compares two subjects of yours")
    return trial.against


def same_state_names(ours: nn.Module, theirs: nn.Module) -> bool:
    shapes = [{name: value.shape for name, value in _tensors(each).items()} for each in (ours, theirs)]
    return shapes[0] == shapes[1]


def share_weights(trial: Trial[Any], ours: nn.Module, theirs: nn.Module, build: Callable[[Any], nn.Module]) -> Pairs:
    """Gives ``ours`` the weights of ``theirs``, if either is drawn at random. ``build(trial)`` makes another.

    Weights that the adapters set themselves stay, so that a wrong conversion or another window shows.
    """
    is_drawn = _is_drawn(trial, ours, build) or _is_drawn(other_trial(trial), theirs, build)
    if not is_drawn and list(ours.parameters()):
        trial.remark("each kept the weights that its adapter gave it")
    if same_state_names(ours, theirs):
        if is_drawn:
            trial.enter(ours.load_state_dict, theirs.state_dict())
        return pairs_by_name(ours, theirs)
    if not is_drawn:
        return {}
    # Constants such as windows may be buffers of one alone, so buffers are copied only if they all pair up.
    buffers = [
        [each for each in _tensors(module).values() if not isinstance(each, nn.Parameter)] for module in (ours, theirs)
    ]
    if _pair_up(*buffers):
        _copy(*buffers)
    return copy_in_order(trial, dict(ours.named_parameters()), list(theirs.parameters()))


def pairs_by_name(ours: nn.Module, theirs: nn.Module) -> Pairs:
    parameters = dict(theirs.named_parameters())
    return {name: (each, parameters[name]) for name, each in ours.named_parameters() if name in parameters}


def copy_in_order(trial: Trial[Any], ours: Mapping[str, Tensor], theirs: list[Tensor]) -> Pairs:
    """For parameters under other names. A linear layer's weight pairs with that of a pointwise convolution."""
    if not _pair_up(list(ours.values()), theirs):
        raise NotApplicable("their parameters differ in number, order or shape: load the same weights in both adapters")
    if ours:
        trial.remark("their parameters have other names, so they were paired in order")
    _copy(list(ours.values()), theirs)
    return dict(zip(ours, zip(ours.values(), theirs, strict=True), strict=True))


def side_by_side(observe: Callable[[int, Tensor], Observation], x: Tensor) -> tuple[Observation, dict[str, Within]]:
    """``observe(side, x)`` for the subject (0) and the other (1), under the same draws.

    Each of the other's tensors has the allowance that ``laws.rounding.steady_output`` explains. It is capped, so
    that a nudge which tips a tie can't make everything agree.
    """
    nudged = x + 1e-6 * x * gaussian(99, *x.shape) if x.is_floating_point() else x
    outputs = []
    for side, given in (0, x), (1, x), (1, nudged):
        with fixed_draws():
            outputs.append(observe(side, given))
    actual, expected, moved = outputs
    # The gradient of a bias that a softmax or a normalisation cancels is all rounding, at the size of the others.
    floor = 1e-5 * max((peak(value) for name, value in expected.items() if "gradient" in name), default=0)
    allowances = {
        name: rounding(value) + min(10 * peak(moved[name] - value), 0.1 * peak(value)) + floor * ("gradient" in name)
        for name, value in expected.items()
        if value.is_floating_point()
    }
    return actual, {name: Within(value, allowances.get(name, 0)) for name, value in expected.items()}


def gradients_at(objective: Tensor, x: Tensor, pairs: Pairs, side: int) -> dict[str, Tensor]:
    """A scalar's gradients at ``x`` and at one ``side`` of the ``pairs``, by name. Those that it lacks are zeros."""
    sources = {"the input": x} | {name: pair[side] for name, pair in pairs.items()}
    found = gradients_of(objective, sources)
    gradients = {name: found.get(name, torch.zeros_like(source)) for name, source in sources.items()}
    return {f"the gradient of {name}": gradient.squeeze() for name, gradient in gradients.items()}


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in module.state_dict(keep_vars=True).items() if isinstance(value, Tensor)}


def _is_drawn(trial: Trial[Any], module: nn.Module, build: Callable[[Any], nn.Module]) -> bool:
    if not (first := _tensors(module)):
        return False
    with fixed_draws(1):
        second = _tensors(build(trial))
    return not all(torch.equal(value, second[name]) for name, value in first.items() if name in second)


def _pair_up(ours: list[Tensor], theirs: list[Tensor]) -> bool:
    return [each.squeeze().shape for each in ours] == [each.squeeze().shape for each in theirs]


@torch.no_grad()
def _copy(ours: list[Tensor], theirs: list[Tensor]) -> None:
    for own, other in zip(ours, theirs, strict=True):
        own.copy_(other.reshape(own.shape))

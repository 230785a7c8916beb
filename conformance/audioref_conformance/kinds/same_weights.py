"""For ``audioref diff --against``: gives a subject another's weights, and sets their outputs side by side.

The other subject runs in its own process. It goes first, and sends back its weights and what was seen of it.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from audioref_conformance.engine.difference import Within
from audioref_conformance.kinds.model_calls import gradients_of
from audioref_conformance.kinds.toolkit import NotApplicable, Trial
from audioref_conformance.laws.rounding import fixed_draws, gaussian, peak, rounding

Observation = dict[str, Tensor]
Observe = Callable[[Tensor], Observation]
# For the name of a subject's parameter, that of the one that it stands for in the other subject.
Pairs = dict[str, str]
_GRADIENT = "the gradient of "


class Model(NamedTuple):
    """A new subject: what holds its weights, and a function that gives its outputs and gradients for an input."""

    module: nn.Module
    observe: Observe


@dataclass
class Weights:
    """Copies of a module's tensors, on the CPU."""

    state: dict[str, Any]
    parameters: dict[str, Tensor]
    buffers: list[Tensor]

    @classmethod
    def of(cls, module: nn.Module) -> "Weights":
        state = copy.deepcopy(module.state_dict())
        state.update({name: value.cpu() for name, value in _tensors(state).items()})
        parameters = {name: on_cpu(each) for name, each in module.named_parameters()}
        return cls(state, parameters, [on_cpu(each) for each in _buffers(module)])

    def fit(self, module: nn.Module) -> bool:
        """Whether the module's state has the same names and shapes."""
        own, other = _tensors(self.state), _tensors(module.state_dict())
        return own.keys() == other.keys() and all(own[name].shape == other[name].shape for name in own)


def on_cpu(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


def compare_models(
    trial: Trial[Any], build: Callable[[Any], Model], x: Tensor
) -> tuple[Observation, dict[str, Within]]:
    """What is seen of the subject and of the other for ``x``. ``build(trial)`` runs in the process of each.

    The subject gets the other's weights if either's are drawn at random. Weights that the adapters set themselves
    stay, so that a wrong conversion or another window shows.
    """

    def record(other: Trial[Any]) -> tuple[Weights, bool, list[Observation]]:
        model, is_drawn = _built(other, build)
        return Weights.of(model.module), is_drawn, observe_with_a_nudge(model.observe, x)

    theirs, theirs_are_drawn, expected = trial.on_other(record)
    ours, ours_are_drawn = _built(trial, build)
    if ours_are_drawn or theirs_are_drawn:
        pairs = _take_weights(trial, ours.module, theirs)
    else:
        pairs = pairs_by_name(ours.module) if theirs.fit(ours.module) else {}
        if list(ours.module.parameters()):
            trial.remark("each kept the weights that its adapter gave it")
    return side_by_side(ours.observe, x, expected, pairs)


def observe_with_a_nudge(observe: Observe, x: Tensor) -> list[Observation]:
    """What is seen for ``x``, and for ``x`` changed by a few roundings, under the same draws."""
    nudged = x + 1e-6 * x * gaussian(99, *x.shape) if x.is_floating_point() else x
    return [_observed(observe, x), _observed(observe, nudged)]


def side_by_side(
    observe: Observe, x: Tensor, theirs: list[Observation], pairs: Pairs
) -> tuple[Observation, dict[str, Within]]:
    """What is seen of the subject, and ``theirs`` from ``observe_with_a_nudge`` under the subject's names.

    Each of the other's tensors has the allowance that ``laws.rounding.steady_output`` explains. It is capped, so
    that a nudge which tips a tie can't make everything agree.
    """
    names = {name: name for name in theirs[0] if not name.startswith(_GRADIENT)}
    names |= {_GRADIENT + own: _GRADIENT + other for own, other in {"the input": "the input", **pairs}.items()}
    expected, moved = ({own: seen[other] for own, other in names.items() if other in seen} for seen in theirs)
    # The gradient of a bias that a softmax or a normalisation cancels is all rounding, at the size of the others.
    floor = 1e-5 * max((peak(value) for name, value in expected.items() if "gradient" in name), default=0)
    allowances = {
        name: rounding(value) + min(10 * peak(moved[name] - value), 0.1 * peak(value)) + floor * ("gradient" in name)
        for name, value in expected.items()
        if value.is_floating_point()
    }
    return _observed(observe, x), {name: Within(value, allowances.get(name, 0)) for name, value in expected.items()}


def gradients_at(objective: Tensor, x: Tensor, parameters: Mapping[str, Tensor]) -> Observation:
    """A scalar's gradients at ``x`` and at the ``parameters``, by name. Those that it lacks are zeros."""
    sources = {"the input": x, **parameters}
    found = gradients_of(objective, sources)
    return {_GRADIENT + name: found.get(name, torch.zeros_like(each)).squeeze() for name, each in sources.items()}


def copy_in_order(trial: Trial[Any], ours: Mapping[str, Tensor], theirs: Mapping[str, Tensor]) -> Pairs:
    """For parameters under other names. A linear layer's weight pairs with that of a pointwise convolution."""
    if not _copy_if_alike(list(ours.values()), list(theirs.values())):
        raise NotApplicable("their parameters differ in number, order or shape: load the same weights in both adapters")
    if ours:
        trial.remark("their parameters have other names, so they were paired in order")
    return dict(zip(ours, theirs, strict=True))


def pairs_by_name(module: nn.Module) -> Pairs:
    return {name: name for name, _ in module.named_parameters()}


def _built(trial: Trial[Any], build: Callable[[Any], Model]) -> tuple[Model, bool]:
    """A new subject, and whether another seed gives it other weights."""
    trial.seed_global_rngs(trial.seed)
    model = build(trial)
    if not (first := _tensors(model.module.state_dict())):
        return model, False
    trial.seed_global_rngs(trial.seed + 1)
    second = _tensors(build(trial).module.state_dict())
    return model, not all(torch.equal(value, second[name]) for name, value in first.items() if name in second)


def _take_weights(trial: Trial[Any], ours: nn.Module, theirs: Weights) -> Pairs:
    if theirs.fit(ours):
        trial.enter(ours.load_state_dict, theirs.state)
        return pairs_by_name(ours)
    # Constants such as windows may be buffers of one alone, so buffers are copied only if they all pair up.
    _copy_if_alike(_buffers(ours), theirs.buffers)
    return copy_in_order(trial, dict(ours.named_parameters()), theirs.parameters)


@torch.no_grad()
def _copy_if_alike(ours: list[Tensor], theirs: list[Tensor]) -> bool:
    if [each.squeeze().shape for each in ours] != [each.squeeze().shape for each in theirs]:
        return False
    for own, other in zip(ours, theirs, strict=True):
        own.copy_(other.reshape(own.shape))
    return True


def _observed(observe: Observe, x: Tensor) -> Observation:
    with fixed_draws():
        return observe(x)


def _tensors(state: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: value for name, value in state.items() if isinstance(value, Tensor)}


def _buffers(module: nn.Module) -> list[Tensor]:
    return [each for each in _tensors(module.state_dict(keep_vars=True)).values() if not isinstance(each, nn.Parameter)]

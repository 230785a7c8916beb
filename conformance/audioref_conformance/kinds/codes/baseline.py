"""For ``audioref diff --against``: gives a quantiser or a stack another's codes, and compares a call of each."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.driver import BaseDriver
from audioref_conformance.kinds.same_weights import (
    Observe,
    Pairs,
    Weights,
    copy_in_order,
    gradients_at,
    observe_with_a_nudge,
    on_cpu,
    pairs_by_name,
    side_by_side,
)
from audioref_conformance.kinds.toolkit import Kind, NotApplicable, Trial
from audioref_conformance.laws.rounding import gaussian

_MOVED_CODES = "the codes after the call"


def add_baseline(kind: Kind[..., Any], warmed: Callable[[Any], BaseDriver[Any]]) -> None:
    """``warmed(trial)`` gives a new subject that has got any start from data over with."""

    @kind.baseline(tolerance=0, takes_against=True, pinned=[{"mode": "evaluation"}, {"mode": "training"}])
    def beside_another(trial: Trial, mode: str) -> tuple[Any, Any]:
        x = gaussian(0, 180, 8)

        def record(other: Trial) -> tuple[Any, ...]:
            subject = warmed(other)
            weights, codebooks = Weights.of(subject.module), [on_cpu(each) for each in subject.own_codebooks()]
            layers = {name: weights.parameters[name] for name in _beside_the_codes(subject)}
            return weights, codebooks, layers, observe_with_a_nudge(_observer(subject, mode), x)

        weights, codebooks, layers, theirs = trial.on_other(record)
        ours = warmed(trial)
        if same_state := weights.fit(ours.module):
            ours.load(weights.state)
        pairs = pairs_by_name(ours.module) if same_state else _take_codes(ours, codebooks, layers)
        actual, expected = side_by_side(_observer(ours, mode), x, theirs, pairs)
        if not same_state:  # A moving average also depends on counts that can't be seen from outside.
            actual.pop(_MOVED_CODES, None)
        return actual, {name: value for name, value in expected.items() if name in actual}


def _observer(subject: BaseDriver[Any], mode: str) -> Observe:
    """Gives the values, indices, loss and gradients of a call, each time from the subject's present state."""
    state = subject.save()

    def observe(x: Tensor) -> dict[str, Tensor]:
        subject.load(state)
        subject.module.train(mode == "training" and not getattr(subject.traits, "inference_only", False))
        sources = dict(subject.module.named_parameters()) | _leaf_codebooks(subject)
        call = subject.call(x)
        seen = {"the indices": call.indices, "the values": call.values.detach()}
        if not subject.module.training:
            return seen
        if call.loss is not None:  # An implicit loss shows only in the gradients.
            seen["the loss"] = call.loss.detach()
        # At the size of a mean's gradient, so that it doesn't drown the loss's.
        seen |= gradients_at(call.objective(gaussian(1, *x.shape) / x.numel()), call.x, sources)
        subject.after_step()
        return seen | {_MOVED_CODES: torch.cat([each.detach().flatten() for each in subject.own_codebooks()])}

    return observe


def _take_codes(subject: BaseDriver[Any], codebooks: list[Tensor], layers: dict[str, Tensor]) -> Pairs:
    """Gives ``subject`` the codes and other parameters of a quantiser whose state has other names."""
    own = subject.own_codebooks()
    if [each.shape for each in own] == [each.shape for each in codebooks]:
        for codes, wanted in zip(own, codebooks, strict=True):
            codes.detach().copy_(wanted)
    if not all(map(torch.equal, map(on_cpu, subject.own_codebooks()), codebooks)):
        raise NotApplicable("their states have other names, and this one's codebook can't be given the other's codes")
    pairs = copy_in_order(subject.trial, _beside_the_codes(subject), layers)
    return pairs | {name: name for name in _leaf_codebooks(subject)}


def _leaf_codebooks(subject: BaseDriver[Any]) -> dict[str, Tensor]:
    with subject.leaving_no_trace():
        return {f"codebook {stage}": codes for stage, codes in enumerate(subject.own_codebooks()) if codes.is_leaf}


def _beside_the_codes(subject: BaseDriver[Any]) -> dict[str, Tensor]:
    places = {each.data_ptr() for each in subject.own_codebooks()}
    named = subject.module.named_parameters()
    return {name: each for name, each in named if each.requires_grad and each.data_ptr() not in places}

"""For ``audioref diff --against``: gives two quantisers the same codes, and compares a call of each."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.driver import Adapted
from audioref_conformance.kinds.same_weights import (
    Pairs,
    copy_in_order,
    gradients_at,
    pairs_by_name,
    same_state_names,
    side_by_side,
)
from audioref_conformance.kinds.toolkit import NotApplicable
from audioref_conformance.laws.rounding import gaussian

MODES = [{"mode": "evaluation"}, {"mode": "training"}]
Codebooks = Callable[[Any], Sequence[Tensor]]


def compare_calls(
    subjects: Sequence[Adapted[Any]], codebooks: Codebooks, call: Callable[[Any, Tensor], Any], mode: str
) -> tuple[Any, Any]:
    """Values, indices, loss and gradients of ``call(subject, x)`` for two quantisers that have been warmed up.

    ``codebooks(subject)`` gives the subject's own tensors. The moved codes are compared only if both have the same
    state, since a moving average also depends on counts that can't be seen from outside.
    """
    ours, theirs = subjects
    same_state = same_state_names(ours.module, theirs.module)
    if same_state:
        ours.load(theirs.save())
    pairs = pairs_by_name(ours.module, theirs.module) if same_state else _write_codes(ours, theirs, codebooks)
    states = [copy.deepcopy(each.module.state_dict()) for each in subjects]

    def observe(side: int, x: Tensor) -> dict[str, Tensor]:
        subject = subjects[side]
        subject.load(states[side])
        subject.module.train(mode == "training" and not getattr(subject.traits, "inference_only", False))
        result = call(subject, x)
        seen = {"the indices": result.indices, "the values": result.values.detach()}
        if not subject.module.training:
            return seen
        if result.loss is not None:  # An implicit loss shows only in the gradients.
            seen["the loss"] = result.loss.detach()
        # At the size of a mean's gradient, so that it doesn't drown the loss's.
        seen |= gradients_at(result.objective(gaussian(1, *x.shape) / x.numel()), result.x, pairs, side)
        if same_state:
            subject.after_step()
            seen["the codes after the call"] = torch.cat([each.detach().flatten() for each in codebooks(subject)])
        return seen

    actual, expected = side_by_side(observe, gaussian(0, 180, 8))
    return actual, {name: value for name, value in expected.items() if name in actual}


def _write_codes(ours: Adapted[Any], theirs: Adapted[Any], codebooks: Codebooks) -> Pairs:
    own, other = list(codebooks(ours)), list(codebooks(theirs))
    if [each.shape for each in own] == [each.shape for each in other]:
        for codes, wanted in zip(own, other, strict=True):
            codes.detach().copy_(wanted.detach())
    if not all(map(torch.equal, codebooks(ours), other)):
        raise NotApplicable("their states have other names, and this one's codebook can't be given the other's codes")

    def beside_the_codes(subject: Adapted[Any], codes: list[Tensor]) -> dict[str, Tensor]:
        places = {each.data_ptr() for each in codes}
        named = subject.module.named_parameters()
        return {name: each for name, each in named if each.requires_grad and each.data_ptr() not in places}

    pairs = copy_in_order(ours.trial, beside_the_codes(ours, own), list(beside_the_codes(theirs, other).values()))
    for stage, both in enumerate(zip(own, other, strict=True)):
        if all(each.is_leaf for each in both):
            pairs[f"codebook {stage}"] = both
    return pairs

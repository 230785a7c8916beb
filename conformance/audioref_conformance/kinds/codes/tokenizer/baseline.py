"""Compares two tokenisers for ``audioref diff --against``: their tokens, their values and their gradients."""

import copy
from typing import Any

from torch import Tensor

from audioref_conformance.kinds.codes.tokenizer.contract import KIND
from audioref_conformance.kinds.codes.tokenizer.driver import ready
from audioref_conformance.kinds.codes.tokenizer.traits import TokenizerTrial
from audioref_conformance.kinds.same_weights import gradients_at, other_trial, share_weights, side_by_side
from audioref_conformance.kinds.toolkit import NotApplicable
from audioref_conformance.laws.rounding import gaussian


@KIND.baseline(tolerance=0, takes_against=True, pinned=[{"mode": "evaluation"}, {"mode": "training"}])
def _beside_another(trial: TokenizerTrial, mode: str) -> tuple[Any, Any]:
    other = other_trial(trial)
    if (trial.traits.layout, trial.traits.width) != (other.traits.layout, other.traits.width):
        raise NotApplicable("the two declare other layouts or widths")
    drivers = ours, theirs = ready(trial), ready(other)
    pairs = share_weights(trial, ours.module, theirs.module, lambda each: ready(each, seed=1).module)
    states = [copy.deepcopy(each.module.state_dict()) for each in drivers]

    def observe(side: int, x: Tensor) -> dict[str, Tensor]:
        driver = drivers[side]
        if mode == "evaluation":
            tokens = {f"tokens {number}": each.squeeze() for number, each in enumerate(driver.tokens(x))}
            return tokens | {"decode(tokens)": driver.rebuilt(x)}
        driver.load(states[side])  # A training call may move the codes.
        driver.module.train()
        x = x.clone().requires_grad_()
        values = driver.forward(x)
        objective = (values * gaussian(0, *values.shape)).sum()
        return {"forward(x)": values.detach()} | gradients_at(objective, x, pairs, side)

    return side_by_side(observe, theirs.input(0))

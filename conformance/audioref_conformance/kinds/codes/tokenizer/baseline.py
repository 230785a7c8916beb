"""Compares two tokenisers for ``audioref diff --against``: their tokens, their values and their gradients."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.tokenizer.contract import KIND
from audioref_conformance.kinds.codes.tokenizer.driver import ready
from audioref_conformance.kinds.codes.tokenizer.traits import TokenizerTrial
from audioref_conformance.kinds.same_weights import Model, compare_models, gradients_at
from audioref_conformance.kinds.toolkit import NotApplicable
from audioref_conformance.laws.rounding import gaussian


@KIND.baseline(tolerance=0, takes_against=True, pinned=[{"mode": "evaluation"}, {"mode": "training"}])
def _beside_another(trial: TokenizerTrial, mode: str) -> tuple[Any, Any]:
    declared, x = trial.on_other(lambda other: ((other.traits.layout, other.traits.width), ready(other).input(0)))
    if (trial.traits.layout, trial.traits.width) != declared:
        raise NotApplicable("the two declare other layouts or widths")
    return compare_models(trial, partial(_model, mode=mode), x)


def _model(trial: TokenizerTrial, mode: str) -> Model:
    driver = ready(trial, seed=torch.initial_seed())  # The seed that compare_models has just set.

    def observe(x: Tensor) -> dict[str, Tensor]:
        if mode == "evaluation":
            tokens = {f"tokens {number}": each.squeeze() for number, each in enumerate(driver.tokens(x))}
            return tokens | {"decode(tokens)": driver.rebuilt(x)}
        state = copy.deepcopy(driver.module.state_dict())
        driver.module.train()
        x = x.clone().requires_grad_()
        values = driver.forward(x)
        gradients = gradients_at((values * gaussian(0, *values.shape)).sum(), x, dict(driver.module.named_parameters()))
        seen = {"forward(x)": values.detach().clone()} | gradients
        driver.load(state)  # A training call may move the codes.
        return seen

    return Model(driver.module, observe)

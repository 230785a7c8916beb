"""Compares two residual quantisers for ``audioref diff --against``."""

from typing import Any

from audioref_conformance.kinds.codes.driver import PLAIN_SIZE
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND
from audioref_conformance.kinds.codes.residual_quantizer.driver import Stack, warmed
from audioref_conformance.kinds.codes.residual_quantizer.traits import ResidualQuantizerTrial
from audioref_conformance.kinds.codes.same_codes import MODES, compare_calls
from audioref_conformance.kinds.same_weights import other_trial


@KIND.baseline(tolerance=0, takes_against=True, pinned=MODES)
def _beside_another(trial: ResidualQuantizerTrial, mode: str) -> tuple[Any, Any]:
    stacks = [warmed(each, size=PLAIN_SIZE) for each in (trial, other_trial(trial))]
    return compare_calls(stacks, lambda stack: stack.hooks["codebooks"](), Stack.feed, mode)

"""Inputs that the requirements share."""

from typing import Any

from hypothesis import strategies as st

from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTrial

# Sizes pass 25, where torch.cdist changes algorithm. Vectors leave room for a projection to halve them.
ONE_CALL: dict[str, Any] = {
    "given": {
        "dim": st.integers(4, 16),
        "size": st.integers(2, 40),
        "count": st.integers(1, 60),
        "seed": st.integers(0, 999),
    },
    "pinned": [{"dim": 8, "size": 32, "count": 600, "seed": 0}],
    "cost": 3,
}


def _runs(trial: QuantizerTrial) -> list[dict[str, int]]:
    count = {"quick": 1, "default": 2, "thorough": 8}[trial.profile]
    return [{"seed": trial.seed % 2**31 * count + number} for number in range(count)]


# A training run has nothing to shrink, and a failing one may take the subject's whole patience.
TRAINING_RUN: dict[str, Any] = {"pinned": _runs}

ENABLED = ("optional", "always")
LEARNS = {"update": ("ema", "gradient")}

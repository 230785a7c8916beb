"""Laws that kinds share. A kind makes the observation, and the law judges it, raising ``Violation`` if it is broken."""

from audioref_conformance.laws.draws import FEWEST_DRAWS, distinct_draws
from audioref_conformance.laws.order import (
    CORRELATED_EPOCHS,
    STRONG_CORRELATION,
    correlation,
    decorrelates,
    ordered,
    reshards,
    reshuffles,
)
from audioref_conformance.laws.resuming import resumes, same_steps
from audioref_conformance.laws.shares import covers, disjoint, equal_steps, ranks_differ
from audioref_conformance.laws.state import eval_is_pure, finite, inputs_untouched, ranks_agree

__all__ = [
    "CORRELATED_EPOCHS",
    "FEWEST_DRAWS",
    "STRONG_CORRELATION",
    "correlation",
    "covers",
    "decorrelates",
    "disjoint",
    "distinct_draws",
    "equal_steps",
    "eval_is_pure",
    "finite",
    "inputs_untouched",
    "ordered",
    "ranks_agree",
    "ranks_differ",
    "reshards",
    "reshuffles",
    "resumes",
    "same_steps",
]

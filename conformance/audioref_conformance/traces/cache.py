"""Keeps what was observed of a subject, so that its requirements share the cost."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from audioref_conformance.engine.trial import Trial

T = TypeVar("T")


@functools.lru_cache(maxsize=1)
def _observations(subject: object, seed: int) -> dict[Any, Any]:
    """Only the latest are kept: they hold whole items, whose memory would count against the next subject."""
    return {}


def remembered(observe: Callable[..., T]) -> Callable[..., T]:
    """Makes ``observe(trial, *args)`` once for a subject, its traits and a seed."""

    @functools.wraps(observe)
    def recall(trial: Trial[Any], *args: Any) -> T:
        known, key = _observations(trial.subject, trial.seed), (observe, trial.traits, args)
        if key not in known:
            known[key] = observe(trial, *args)
        return known[key]

    return recall

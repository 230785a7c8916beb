"""Gives one result for several things, such as loaders or optimisers. A hazard never hides a graver finding."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from audioref_conformance.kinds.run.contract import Hazard
from audioref_conformance.kinds.toolkit import Skipped

Thing = TypeVar("Thing")


def judge_each(things: Iterable[Thing], judge: Callable[[Thing], object]) -> None:
    """It is skipped only if every one of ``things`` is."""
    listed = list(things)
    skips = _skips_of(listed, judge)
    if len(skips) == len(listed):
        raise skips[0] if skips else Skipped("there was nothing to judge")


def judge_all(things: Iterable[Thing], judge: Callable[[Thing], object]) -> None:
    """It is skipped if any one of ``things`` is."""
    if skips := _skips_of(things, judge):
        raise skips[0]


def _skips_of(things: Iterable[Thing], judge: Callable[[Thing], object]) -> list[Skipped]:
    skips, hazards = [], []
    for thing in things:
        try:
            judge(thing)
        except Skipped as skipped:
            skips.append(skipped)
        except Hazard as hazard:
            hazards.append(hazard)
    if hazards:
        raise hazards[0]
    return skips

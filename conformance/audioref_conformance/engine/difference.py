"""Compares a subject's outputs with the reference's on the same inputs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from audioref_conformance.engine.errors import Violation
from audioref_conformance.engine.judge import judge_part
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.trial import Trial


def judge_difference(trial: Trial) -> Outcome:
    """``pass`` if they agree within the baseline's tolerance; else ``fail``, with the smallest input that differs."""
    baseline = trial.subject.kind.comparison
    if baseline is None:
        return Outcome("not_applicable", "this kind has no one right output to compare with")
    seen: list[tuple[float, str]] = []

    def compare(trial: Trial, **inputs: Any) -> None:
        actual, expected = baseline.part.body(trial, **inputs)
        gaps = list(_gaps(actual, expected, baseline.tolerance))
        seen.append((max((gap for gap, _ in gaps), default=0.0), trial.example))
        if complaints := [complaint for _, complaint in gaps if complaint]:
            raise Violation(complaints[0])

    def survey(trial: Trial, **inputs: Any) -> None:
        try:
            compare(trial, **inputs)
        except Violation:
            return

    # The search for the smallest input stops at the first difference, so the largest needs a pass of its own.
    judge_part(replace(baseline.part, body=survey), trial)
    outcome = judge_part(replace(baseline.part, body=compare), trial)
    if outcome.status not in ("pass", "fail") or not seen:
        return outcome
    gap, example = max(seen, key=lambda entry: entry[0])
    largest = f"largest difference: {gap:.3g}" + (f", at {example}" if gap and example else "")
    return replace(outcome, message=f"{outcome.message}\n{largest}".strip())


def _gaps(actual: Any, expected: Any, tolerance: float, place: str = "output") -> Iterator[tuple[float, str]]:
    """For each array in the outputs, the largest difference, and a complaint if it is beyond the tolerance."""
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        for key, value in expected.items():
            yield from _gaps(actual.get(key), value, tolerance, f"{place}[{key!r}]")
    elif isinstance(expected, tuple) and isinstance(actual, tuple | list) and len(actual) == len(expected):
        for index, (part, wanted) in enumerate(zip(actual, expected, strict=True)):
            yield from _gaps(part, wanted, tolerance, f"{place}[{index}]")
    elif actual is None or expected is None:
        if actual is not expected:
            yield math.inf, f"{place} is None for the {'subject' if actual is None else 'reference'} alone"
    else:
        yield _array_gap(_array(actual), _array(expected), tolerance, place)


def _array_gap(actual: np.ndarray, expected: np.ndarray, tolerance: float, place: str) -> tuple[float, str]:
    if actual.shape != expected.shape:
        return math.inf, f"{place} has shape {actual.shape}, the reference's {expected.shape}"
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if same.all():
        return 0.0, ""
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.where(same, 0, np.abs(actual - expected)), nan=np.inf, posinf=np.inf)
    worst = np.unravel_index(gaps.argmax(), gaps.shape)
    if gaps[worst] <= tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=1.0):
        return float(gaps[worst]), ""
    index = str([int(i) for i in worst]) if worst else ""
    return float(gaps[worst]), f"{place}{index} is {actual[worst]:.7g}, the reference's {expected[worst]:.7g}"


def _array(value: Any) -> np.ndarray:
    return np.asarray(value.detach().cpu().double() if isinstance(value, torch.Tensor) else value, dtype=np.float64)

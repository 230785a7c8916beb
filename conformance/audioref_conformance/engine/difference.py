"""Compares a subject's outputs with the reference's, or another subject's, on the same inputs."""

import contextlib
import math
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
import torch
from hypothesis.errors import UnsatisfiedAssumption
from torch.utils._pytree import tree_map_only

from audioref_conformance.engine.errors import Violation
from audioref_conformance.engine.judge import judge_part
from audioref_conformance.engine.kind import Baseline
from audioref_conformance.engine.requirement import Part
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.trial import Trial

# Which of several baselines' outcomes stands for them all.
_PRECEDENCE = ("error", "fail", "pass", "skipped", "not_applicable")


@dataclass(frozen=True)
class Within:
    """An expected array with an allowance of its own, in place of the baseline's tolerance."""

    values: Any
    allowance: float


def judge_difference(trial: Trial, against: str = "") -> Outcome:
    """``pass`` if they agree within each baseline's tolerance; else ``fail``, with the smallest input that differs."""
    trial.against = against
    seen: list[tuple[float, str]] = []
    outcomes = [_judge_baseline(trial, baseline, seen) for baseline in trial.subject.kind.baselines]
    if not outcomes:
        return Outcome("not_applicable", "this kind has no one right output to compare with")
    outcome = min(outcomes, key=lambda outcome: _PRECEDENCE.index(outcome.status))
    if outcome.status not in ("pass", "fail") or not seen:
        return outcome
    gap, example = max(seen, key=lambda entry: entry[0])
    largest = f"largest difference: {gap:.3g}" + (f", at {example}" if gap and example else "")
    later = [f"{each.example}: {each.message}" for each in outcomes if each.status == "fail" and each is not outcome]
    return replace(outcome, message="\n".join([outcome.message, *later, largest, *trial.remarks]).strip())


def answer_other(trial: Trial, call: bytes) -> Outcome:
    """Runs a call from ``Trial.on_other``. A pass without an answer means that the input doesn't suit this subject."""
    function, args, _ = pickle.loads(call)
    answer = b""

    def run(trial: Trial) -> None:
        nonlocal answer
        with contextlib.suppress(UnsatisfiedAssumption):
            result = function(trial, *args)
            answer = cloudpickle.dumps(tree_map_only(torch.Tensor, lambda tensor: tensor.detach().cpu(), result))

    return replace(judge_part(Part(run), trial), answer=answer)


def _judge_baseline(trial: Trial, baseline: Baseline, seen: list[tuple[float, str]]) -> Outcome:
    """Adds each input's largest difference to ``seen``."""
    other = trial.against or "the reference"

    def compare(trial: Trial, **inputs: Any) -> None:
        gaps = list(_Comparison(baseline.tolerance, other).gaps(*_outputs(trial, baseline, inputs)))
        seen.append((max((gap for gap, _ in gaps), default=0.0), trial.example))
        if complaints := [complaint for _, complaint in gaps if complaint]:
            raise Violation(complaints[0])

    def survey(trial: Trial, **inputs: Any) -> None:
        with contextlib.suppress(Violation):
            compare(trial, **inputs)

    outcome = judge_part(replace(baseline.part, body=compare), trial)
    if outcome.status == "fail":
        # The search for the smallest input stops at the first difference, so the largest needs a pass of its own.
        judge_part(replace(baseline.part, body=survey), trial)
    return outcome


def _outputs(trial: Trial, baseline: Baseline, inputs: Mapping[str, Any]) -> tuple[Any, Any]:
    body = baseline.part.body
    actual, expected = body(trial, **inputs)
    if trial.against and not baseline.takes_against:
        expected = trial.on_other(lambda other: body(other, **inputs)[0])
    return actual, expected


@dataclass
class _Comparison:
    """``other`` names whose the expected output is."""

    tolerance: float
    other: str

    def gaps(self, actual: Any, expected: Any, place: str = "output") -> Iterator[tuple[float, str]]:
        """For each array in the outputs, the largest difference, and a complaint if it is beyond the tolerance."""
        if isinstance(expected, Mapping) and isinstance(actual, Mapping):
            for key, value in expected.items():
                yield from self.gaps(actual.get(key), value, key if isinstance(value, Within) else f"{place}[{key!r}]")
        elif _is_nested(expected) and isinstance(actual, tuple | list) and len(actual) == len(expected):
            for index, (part, wanted) in enumerate(zip(actual, expected, strict=True)):
                yield from self.gaps(part, wanted, f"{place}[{index}]")
        elif actual is None or expected is None:
            if actual is not expected:
                yield math.inf, f"{place} is None for {'the subject' if actual is None else self.other} alone"
        elif isinstance(expected, Within):
            yield self._array_gap(_array(actual), _array(expected.values), place, expected.allowance)
        else:
            wanted = _array(expected)
            allowance = self.tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=1.0)
            yield self._array_gap(_array(actual), wanted, place, allowance)

    def _array_gap(self, actual: np.ndarray, expected: np.ndarray, place: str, allowance: float) -> tuple[float, str]:
        if actual.shape != expected.shape:
            return math.inf, f"{place} has shape {actual.shape}, {self.other}'s {expected.shape}"
        same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        if same.all():
            return 0.0, ""
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(np.where(same, 0, np.abs(actual - expected)), nan=np.inf, posinf=np.inf)
        worst = np.unravel_index(gaps.argmax(), gaps.shape)
        beyond = gaps > allowance
        if not beyond.any():
            return float(gaps[worst]), ""
        index = str([int(i) for i in worst]) if worst else ""
        share = f" ({beyond.sum()} of {beyond.size} values differ)" if beyond.size > 1 else ""
        return float(gaps[worst]), f"{place}{index} is {actual[worst]:.7g}, {self.other}'s {expected[worst]:.7g}{share}"


def _is_nested(value: Any) -> bool:
    """A list of lists may be ragged, as the ranks' shares are."""
    return isinstance(value, tuple) or (isinstance(value, list) and any(isinstance(part, list) for part in value))


def _array(value: Any) -> np.ndarray:
    return np.asarray(value.detach().cpu().double() if isinstance(value, torch.Tensor) else value, dtype=np.float64)

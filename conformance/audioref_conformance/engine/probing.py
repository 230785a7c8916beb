"""Hints: whether a wrong or missing trait explains a subject's results. No verdict depends on them."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from audioref_conformance.engine.plan import TraitProbe
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.runner import SubjectRunner


class _OutOfTime(Exception):
    pass


def find_hints(runner: SubjectRunner, outcomes: Mapping[str, Outcome], seconds: float) -> dict[str, str]:
    """Hints by requirement id, as many as can be found within ``seconds``. This is the runner's last use."""
    hints: dict[str, str] = {}
    prober = _Prober(runner, outcomes, time.monotonic() + seconds)
    try:
        for requirement_id, hint in prober.hints():
            hints[requirement_id] = f"{hints[requirement_id]}; {hint}" if requirement_id in hints else hint
    except _OutOfTime:
        pass
    return hints


class _Prober:
    def __init__(self, runner: SubjectRunner, outcomes: Mapping[str, Outcome], deadline: float) -> None:
        self._runner, self._outcomes, self._deadline = runner, outcomes, deadline
        self._plan, self._options, self._context = runner.plan, runner.options, runner.context
        # Each try at a hang would cost the time limit.
        self._unexplained = [id_ for id_, o in outcomes.items() if o.status in ("fail", "error") and not o.lost]
        self._first_call_failed = any(o.status == "error" and o.cause for o in outcomes.values())

    def hints(self) -> Iterator[tuple[str, str]]:
        runs = any(outcome.status in ("pass", "fail") and not outcome.lost for outcome in self._outcomes.values())
        if runs:
            yield from self._ask_the_kind("not_applicable")
        yield from self._ask_the_kind("fail")
        # The trait that could explain the most goes first, and of those the one that is quickest to try.
        for probe in sorted(
            self._plan.trait_probes, key=lambda probe: (-len(self._suspects(probe)), len(probe.values))
        ):
            yield from self._try_trait(probe)

    def _ask_the_kind(self, after: str) -> Iterator[tuple[str, str]]:
        for probe in (probe for probe in self._plan.hint_probes if probe.after == after):
            eligible = self._unexplained if after == "fail" else self._outcomes
            if ids := [id_ for id_ in probe.ids if id_ in eligible]:
                hint = self._run({}, self._options.profile, "hint", probe.number).hint
                yield from ((id_, hint) for id_ in ids if hint)

    def _suspects(self, probe: TraitProbe) -> list[str]:
        """The failures that another value of the trait might explain."""
        return [id_ for id_ in self._unexplained if self._first_call_failed or id_ in probe.bears_on]

    def _try_trait(self, probe: TraitProbe) -> Iterator[tuple[str, str]]:
        if not self._suspects(probe):
            return
        best: list[str] = []
        hint = ""
        for value in probe.values:
            mended, turned_off = self._try_value(probe, value)
            explains_all = mended and len(mended) + len(turned_off) == len(self._suspects(probe))
            if explains_all or len(mended) > len(best):
                best, hint = mended, f"passes with {probe.name}={value!r}"
            if explains_all:
                self._unexplained = [id_ for id_ in self._unexplained if id_ not in mended]
                break
        yield from ((id_, hint) for id_ in best)

    def _try_value(self, probe: TraitProbe, value: Any) -> tuple[list[str], list[str]]:
        """The failures that pass with the value, and those that it only turns off, which is no reason for a hint.

        Both are empty if it breaks a *must* that held or was turned off.
        """
        assumed, suspects = {probe.name: value}, self._suspects(probe)
        if self._run(assumed, "quick", "smoke").status != "pass":
            return [], []
        if self._first_call_failed:
            mended, turned_off, others = suspects, [], list(probe.bears_on)
        else:
            # On the same inputs as before: fewer might just miss the bug.
            statuses = {id_: self._run(assumed, self._options.profile, "check", id_).status for id_ in suspects}
            mended = [id_ for id_ in suspects if statuses[id_] == "pass"]
            turned_off = [id_ for id_ in suspects if statuses[id_] == "not_applicable"]
            others = [id_ for id_ in probe.bears_on if id_ not in suspects]
            # A value that puts another rule in their place, which holds, does more than turn them off.
            turned_on = (id_ for id_ in others if turned_off and id_ in self._plan.ruled_out)
            if any(self._run(assumed, "quick", "check", id_).status == "pass" for id_ in turned_on):
                mended, turned_off = mended + turned_off, []
        musts = (id_ for id_ in others if mended and id_ not in self._plan.shoulds)
        broken = any(self._run(assumed, "quick", "check", id_).status in ("fail", "error") for id_ in musts)
        return ([], []) if broken else (mended, turned_off)

    def _run(self, assumed: dict[str, Any], profile: str, job: str, *arguments: Any) -> Outcome:
        remaining = self._deadline - time.monotonic()
        if remaining <= 0:
            raise _OutOfTime
        timeout = min(self._options.example_seconds, remaining / 2 if job == "smoke" else remaining)
        self._runner.options = replace(self._options, profile=profile, shrink=False, timeout=timeout)
        self._runner.context = replace(self._context, assumed=assumed, known_causes=frozenset())
        outcome = self._runner.smoke() if job == "smoke" else self._runner.run(job, *arguments)
        return replace(outcome, status="fail") if outcome.lost else outcome

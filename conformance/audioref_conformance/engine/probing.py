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
        partial: dict[str, str] = {}
        for value in probe.values:
            hints = self._try_value(probe, value)
            if len(hints) == len(self._suspects(probe)):
                self._unexplained = [id_ for id_ in self._unexplained if id_ not in hints]
                yield from hints.items()
                return
            partial = max(partial, hints, key=len)
        yield from partial.items()

    def _try_value(self, probe: TraitProbe, value: Any) -> dict[str, str]:
        """The hint for each failure that the value mends; none if it breaks a *must* that held or was turned off."""
        assumed, hint, suspects = {probe.name: value}, f"passes with {probe.name}={value!r}", self._suspects(probe)
        if self._run(assumed, "quick", "smoke").status != "pass":
            return {}
        if self._first_call_failed:
            hints, others = dict.fromkeys(suspects, hint), list(probe.bears_on)
        else:
            # On the same inputs as before: fewer might just miss the bug.
            statuses = {id_: self._run(assumed, self._options.profile, "check", id_).status for id_ in suspects}
            hints = {id_: hint for id_, status in statuses.items() if status == "pass"}
            # Turning a check off mends nothing, unless that leaves the subject with no failure of this sort.
            if set(statuses.values()) <= {"pass", "not_applicable"}:
                turned_off = f"{hint}, which turns this check off; declare it only if that is meant ({probe.meaning})"
                hints = dict.fromkeys(suspects, turned_off) | hints
            others = [id_ for id_ in probe.bears_on if id_ not in suspects]
        musts = (id_ for id_ in others if hints and id_ not in self._plan.shoulds)
        broken = any(self._run(assumed, "quick", "check", id_).status in ("fail", "error") for id_ in musts)
        return {} if broken else hints

    def _run(self, assumed: dict[str, Any], profile: str, job: str, *arguments: Any) -> Outcome:
        remaining = self._deadline - time.monotonic()
        if remaining <= 0:
            raise _OutOfTime
        timeout = min(self._options.example_seconds, remaining / 2 if job == "smoke" else remaining)
        self._runner.options = replace(self._options, profile=profile, shrink=False, timeout=timeout)
        self._runner.context = replace(self._context, assumed=assumed, known_causes=frozenset())
        outcome = self._runner.smoke() if job == "smoke" else self._runner.run(job, *arguments)
        return replace(outcome, status="fail") if outcome.lost else outcome

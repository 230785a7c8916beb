"""Runs one part of a requirement: generates inputs with Hypothesis, shrinks a failure, then tries the pinned ones."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies as st
from hypothesis.errors import Flaky, HypothesisException, StopTest, Unsatisfiable, UnsatisfiedAssumption
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from audioref_conformance.engine.blame import cause_of
from audioref_conformance.engine.errors import CheckError, NotApplicable, RankFault, Skipped
from audioref_conformance.engine.requirement import Inputs, Part
from audioref_conformance.engine.trial import Trial

# Counted in calls, not seconds, so that a rerun shrinks to the same example.
_SHRINK_CALLS = 400
_MACHINE_STEPS = 20
_NO_FAILURES = (NotApplicable, Skipped, CheckError, RankFault, HypothesisException, StopTest)

_brief = reprlib.Repr()
_brief.maxlist = _brief.maxtuple = 24
_brief.maxstring = _brief.maxother = 300
_brief.maxdict = 12


class Machine(RuleBasedStateMachine):
    """A requirement as a state machine. Each rule calls ``self.trial.step`` with what it is about to do."""

    # For type checkers, which don't see that the decorator makes the class a Requirement.
    also: ClassVar[Callable[..., Any]]

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self.trial = trial
        trial.begin("")


@dataclass(frozen=True)
class Counterexample:
    example: str
    error: BaseException


class _Failed(Exception):
    """Stands for every failure, so that Hypothesis may shrink from one symptom to another."""


class _ShrunkEnough(BaseException):
    pass


def explore(part: Part, trial: Trial) -> Counterexample | None:
    """The smallest failing input found, if any. Raises ``NotApplicable`` if there was no input to try."""
    if isinstance(part.body, type):
        return _run_machine(part, trial)
    search = _Search(part, trial)
    if part.given is not None:
        search.generate(_resolved(part.given, trial))
    pinned = [{}] if part.given is None and part.pinned is None else _resolved(part.pinned or [], trial)
    for inputs in pinned:
        if search.found:
            break
        try:
            search.attempt(inputs)
        except (_Failed, UnsatisfiedAssumption):
            continue
    if not (search.found or search.blocked or search.passes):
        raise NotApplicable("none of its inputs suits this subject")
    return search.found or search.blocked


class _Search:
    """An exception that an earlier requirement has reported is set aside in ``blocked``, to hide no other bug."""

    def __init__(self, part: Part, trial: Trial) -> None:
        self.part, self.trial = part, trial
        self.found: Counterexample | None = None
        self.blocked: Counterexample | None = None
        self.passes = 0
        self.shrink_calls = _SHRINK_CALLS / max(1, part.cost) if trial.options.shrink else 0

    def attempt(self, inputs: Inputs) -> None:
        if self.found:
            self.shrink_calls -= 1
            if self.shrink_calls < 0:
                raise _ShrunkEnough
        self.trial.begin(", ".join(f"{name}={_brief.repr(value)}" for name, value in inputs.items()))
        try:
            self.part.body(self.trial, **inputs)
        except _NO_FAILURES:
            raise
        except BaseException as error:
            failure = Counterexample(self.trial.example, error)
            if cause_of(error) in self.trial.context.known_causes:
                self.blocked = self.blocked or failure
                return
            self.found = failure
            raise _Failed from None
        self.passes += 1

    def generate(self, strategies: Inputs) -> None:
        # A tuple, since fixed_dictionaries also draws an order for its keys.
        @hypothesis.seed(self.trial.options.seed)
        @_settings(self.part, self.trial)
        @hypothesis.given(st.tuples(*strategies.values()))
        def test(values: tuple[Any, ...]) -> None:
            self.attempt(dict(zip(strategies, values, strict=True)))

        try:
            test()
        except (_Failed, _ShrunkEnough, Unsatisfiable):
            pass
        except Flaky:
            # A subject that draws from the OS's entropy may not fail twice. The failure that was seen still stands.
            if not self.found:
                raise


def _run_machine(part: Part, trial: Trial) -> Counterexample | None:
    factory: Any = hypothesis.seed(trial.options.seed)(lambda: part.body(trial))
    try:
        run_state_machine_as_test(factory, settings=_settings(part, trial))
    except Flaky as flaky:
        return Counterexample(trial.example, getattr(flaky, "exceptions", [flaky])[0])
    except _NO_FAILURES:
        raise
    except BaseException as error:
        # Hypothesis ends by replaying the smallest failure, so the trial describes that one.
        return Counterexample(trial.example, error)
    return None


def _settings(part: Part, trial: Trial) -> hypothesis.settings:
    return hypothesis.settings(
        max_examples=trial.options.examples(part.cost),
        stateful_step_count=_MACHINE_STEPS,
        phases=[Phase.generate, Phase.shrink] if trial.options.shrink else [Phase.generate],
        database=None,
        derandomize=False,
        deadline=None,
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


def _resolved(value: Any | Callable[[Trial], Any], trial: Trial) -> Any:
    return value(trial) if callable(value) else value


def ignore_local_constants() -> None:
    """Stop Hypothesis from drawing literals out of whichever modules happen to be imported.

    With them, a requirement run alone would see other inputs than in a whole run. There is no public switch.
    """
    from hypothesis.internal.conjecture import providers

    if hasattr(providers, "_get_local_constants") and hasattr(providers, "_local_constants"):
        providers._get_local_constants = lambda: providers._local_constants

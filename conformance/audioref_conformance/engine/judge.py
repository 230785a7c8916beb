"""Turns what happens in a smoke call or a requirement into an outcome."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from audioref_conformance.engine import simulated
from audioref_conformance.engine.blame import came_from_other_code, cause_of, describe, describe_check_error, is_bundled
from audioref_conformance.engine.devices import SIMULATED_TIER, fatal_error, left_a_tensor_behind, use_full_precision
from audioref_conformance.engine.errors import AdapterError, CheckError, NotApplicable, RankFault, Skipped, Violation
from audioref_conformance.engine.explore import explore
from audioref_conformance.engine.frames import all_frames, place
from audioref_conformance.engine.requirement import Part
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.trial import Trial


def judge_on_devices(judge: Callable[..., Outcome], trial: Trial, *args: Any) -> Outcome:
    """``judge(trial, *args)``, corrected for what became of the devices. If it is ``lost``, this process must go."""
    if trial.options.simulated_devices and (reason := simulated.why_unavailable()):
        return Outcome("skipped", reason)
    simulated.take_refusal()
    use_full_precision()
    outcome = judge(trial, *args)
    was_simulated = simulated.is_on() or trial.has_simulated
    lacks_gpu = outcome.status in ("fail", "error") and simulated.needs_real_gpu(outcome.message)
    if refusal := simulated.take_refusal():
        outcome = Outcome("skipped", refusal)
    elif lacks_gpu and was_simulated:
        outcome = Outcome("skipped", f"it needs a real GPU: {outcome.message}")
    elif lacks_gpu and trial.options.device == "cpu":
        outcome = replace(outcome, message=f"{outcome.message}\nWithout a GPU, check it with --device simulated.")
    elif outcome.status == "error" and "same device" in outcome.message:
        outcome = replace(outcome, message=f"{outcome.message}\nMove what the adapter builds to its input's device.")
    if error := fatal_error():
        if outcome.status not in ("fail", "error"):
            outcome = Outcome("fail", f"left the GPU unusable: {error}", trial.example, cause=error)
        outcome = replace(outcome, lost=True)
    if was_simulated and outcome.status in ("pass", "fail"):
        outcome = replace(outcome, tier=outcome.tier or SIMULATED_TIER)
    return outcome


def judge_smoke(trial: Trial) -> Outcome:
    """Whether the adapter keeps its contract on the plainest input. Nothing found here counts against a rule."""
    subject, kind = trial.subject, trial.subject.kind
    for module in kind.needs:
        try:
            importlib.import_module(module)
        except (ImportError, OSError) as error:
            return Outcome("skipped", f"this kind needs {module}: {error}")
    contract = f"A {kind.name} adapter takes ({', '.join(kind.arguments)}) and returns {kind.returns}."
    if signature := _unfit_signature(trial):
        return Outcome("error", f"the adapter has the wrong signature: {subject.name}{signature}. {contract}")
    try:
        trial.begin("")
        kind.smoke(trial)
    except Skipped as reason:
        return Outcome("skipped", str(reason))
    except NotApplicable as reason:
        return Outcome("not_applicable", str(reason))
    except (AdapterError, Violation) as error:
        return Outcome("error", f"{error}\n{contract}")
    except BaseException as error:
        if left_a_tensor_behind(error):
            return Outcome("fail", f"moved to a GPU, it raised {describe(error)}", cause=cause_of(error))
        if not (is_bundled(kind.smoke) or isinstance(error, RankFault) or trial.boundary.was_crossed_by(error)):
            return Outcome("error", describe_check_error(error, kind.smoke))
        return Outcome("error", f"the first, plain call raised {describe(error)}\n{contract}")
    return Outcome("pass")


def judge_requirement(trial: Trial, requirement_id: str) -> Outcome:
    """The first part that fails decides. A pass needs one part that ran, and names those that were skipped."""
    requirement = trial.subject.kind.requirements.get(requirement_id)
    if requirement is None:
        return Outcome("not_applicable", "it is defined in a module that this subject's target doesn't import")
    if reason := requirement.ruled_out_by(vars(trial.traits)):
        return Outcome("not_applicable", reason)
    outcomes = []
    for part in requirement.parts:
        outcome = judge_part(part, trial)
        if outcome.status in ("fail", "error") or (outcome.status == "skipped" and part.essential):
            return outcome
        outcomes.append(outcome)
    skipped = [outcome for outcome in outcomes if outcome.status == "skipped"]
    tiers = [outcome.tier for outcome in outcomes if outcome.status == "pass"]
    if not tiers:
        return (skipped or outcomes)[0]
    remarks = [*trial.remarks, *(f"skipped {outcome.tier or 'in part'}: {outcome.message}" for outcome in skipped)]
    return Outcome("pass", "\n".join(dict.fromkeys(remarks)), tier=", ".join(dict.fromkeys(filter(None, tiers))))


def judge_part(part: Part, trial: Trial) -> Outcome:
    try:
        found = explore(part, trial)
    except NotApplicable as reason:
        return Outcome("not_applicable", str(reason), tier=part.tier)
    except Skipped as reason:
        return Outcome("skipped", str(reason), tier=part.tier)
    except (AdapterError, CheckError) as error:
        return Outcome("error", str(error), trial.example, part.tier)
    except RankFault as fault:
        return Outcome("fail", str(fault), trial.example, part.tier, fault.cause, fault.chart)
    except Exception as error:
        return Outcome("error", f"the requirement couldn't make its inputs: {describe(error)}", tier=part.tier)
    if found is None:
        return Outcome("pass", tier=part.tier)
    return replace(judge_error(trial, found.error, part.body), example=found.example, tier=part.tier)


def judge_error(trial: Trial, error: BaseException, body: Callable[..., Any]) -> Outcome:
    """Whose fault it is that ``body``, a requirement's code, raised ``error``: ``fail`` if the subject's."""
    boundary = trial.boundary
    if isinstance(error, Violation):
        return Outcome("fail", str(error), chart=error.chart.to_json() if error.chart else None)
    if isinstance(error, AdapterError):
        # The first call went well, so the adapter is sound.
        cause = f"malformed output, seen at {place(all_frames(error)[-1])}"
        return Outcome("fail", str(error), cause=cause) if boundary.crossed else Outcome("error", str(error))
    if boundary.was_crossed_by(error) or (is_bundled(body) and boundary.crossed and came_from_other_code(error)):
        return Outcome("fail", f"raised {describe(error)}", cause=cause_of(error))
    if boundary.gave_none and "NoneType" in str(error):
        return Outcome("fail", "the adapter returned None", cause="malformed output: None")
    if isinstance(error, AssertionError) and not is_bundled(body):
        return Outcome("fail", describe(error))
    return Outcome("error", describe_check_error(error, body))


def judge_hint(trial: Trial, number: int) -> Outcome:
    """What the kind's hint function of that number says. One that goes wrong has nothing to say."""
    try:
        trial.begin("")
        return Outcome("pass", hint=trial.subject.kind.hints[number].function(trial) or "")
    except BaseException as error:
        return Outcome("error", describe(error))


def _unfit_signature(trial: Trial) -> inspect.Signature | None:
    try:
        signature = inspect.signature(trial.subject.adapter, follow_wrapped=False)
    except (TypeError, ValueError):
        return None
    try:
        signature.bind(*trial.subject.kind.arguments)
    except TypeError:
        return signature
    return None

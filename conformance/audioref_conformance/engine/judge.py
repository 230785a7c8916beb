"""Turns what happens in a smoke call or a requirement into an outcome."""

import importlib
import inspect

from audioref_conformance.engine.blame import blames_subject, describe, describe_suite_error
from audioref_conformance.engine.errors import AdapterError, NotApplicable, RankFault, Skipped, Violation
from audioref_conformance.engine.explore import explore
from audioref_conformance.engine.requirement import Part
from audioref_conformance.engine.results import Outcome
from audioref_conformance.engine.trial import Trial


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
        return Outcome("error", f"the first, plain call raised {describe(error)}\n{contract}")
    return Outcome("pass")


def judge_requirement(trial: Trial, requirement_id: str) -> Outcome:
    """The first part that fails decides. A pass needs one part that ran, and names those that were skipped."""
    outcomes = []
    for part in trial.subject.kind.requirements[requirement_id].parts:
        outcomes.append(judge_part(part, trial))
        if outcomes[-1].status in ("fail", "error"):
            return outcomes[-1]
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
    except AdapterError as error:
        return Outcome("error", str(error), trial.example, part.tier)
    except RankFault as fault:
        return Outcome("fail", str(fault), trial.example, part.tier)
    except Exception as error:
        return Outcome("error", f"the suite couldn't make its inputs: {describe(error)}", tier=part.tier)
    if found is None:
        return Outcome("pass", tier=part.tier)
    if not blames_subject(found.error):
        return Outcome("error", describe_suite_error(found.error), found.example, part.tier)
    verb = "" if isinstance(found.error, Violation) else "raised "
    return Outcome("fail", verb + describe(found.error), found.example, part.tier)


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

"""What a sampler may have meant to declare."""

from audioref_conformance.kinds.data.dealing.driver import REPEATS_HINT
from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.driver import IndexDeal
from audioref_conformance.kinds.data.sampler.traits import SamplerTrial


@KIND.hint("disjoint", "covers")
def _repeats_on_purpose(trial: SamplerTrial) -> str | None:
    size = 60 * trial.traits.batch_size
    first_pass = IndexDeal(trial, size=size).order()[:size]
    return REPEATS_HINT if len(set(first_pass)) < len(first_pass) else None

"""What a loader may have meant to declare."""

from audioref_conformance.kinds.data.dealing.driver import REPEATS_HINT
from audioref_conformance.kinds.data.loader.contract import KIND
from audioref_conformance.kinds.data.loader.driver import LoaderLoop
from audioref_conformance.kinds.data.loader.traits import LoaderTrial


@KIND.hint("disjoint", "covers")
def _repeats_on_purpose(trial: LoaderTrial) -> str | None:
    loop = LoaderLoop(trial)
    items = loop.trace(loop.plainest).ranks[0][0].items
    # Far more than padding explains.
    return REPEATS_HINT if len(set(items)) < 0.9 * len(items) else None

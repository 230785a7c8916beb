"""The variations that a subject of the kind ``accumulator`` may declare."""

from audioref_conformance.kinds.meters.metering import DECAY_MEANING, USUAL_DECAYS
from audioref_conformance.kinds.toolkit import Traits, Trial, trait

_AVERAGING = (
    "mean",
    "names_independent",
    "accepts_numbers",
    "snapshots",
    "failed_add_is_harmless",
    "across_ranks",
    "weights",
)


class AccumulatorTraits(Traits):
    bounded: bool = trait(
        "Whether it keeps the last `size` values of each loss; if False, it keeps all.",
        default=True,
        bears_on=("mean", "names_independent", "histogram", "weights", "across_ranks"),
    )
    prefix: str = trait("What comes before a loss's name in the keys of `as_dict()`.", default="loss_")
    histograms: bool = trait("Whether a name that contains `_histogram` takes vectors.", default=True)
    decay: float | None = trait(DECAY_MEANING, default=None, bears_on=_AVERAGING, tries=USUAL_DECAYS)


AccumulatorTrial = Trial[AccumulatorTraits]

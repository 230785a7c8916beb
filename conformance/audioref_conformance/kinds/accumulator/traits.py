"""The variations that a subject of the kind ``accumulator`` may declare."""

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class AccumulatorTraits(Traits):
    bounded: bool = trait(
        "Whether it keeps the last `size` values of each loss; if False, it keeps all.",
        default=True,
        bears_on=("mean", "names_independent", "across_ranks"),
    )
    prefix: str = trait("What comes before a loss's name in the keys of `as_dict()`.", default="loss_")
    histograms: bool = trait("Whether a name that contains `_histogram` takes vectors.", default=True)


AccumulatorTrial = Trial[AccumulatorTraits]

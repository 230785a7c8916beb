"""The variations that a subject of the kind ``accumulator`` may declare."""

from audioref_conformance.kinds.meters.traits import MeterTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class AccumulatorTraits(MeterTraits):
    prefix: str = trait("What comes before a loss's name in the keys of `as_dict()`.", default="loss_")
    histograms: bool = trait("Whether a name that contains `_histogram` takes vectors.", default=True)


AccumulatorTrial = Trial[AccumulatorTraits]

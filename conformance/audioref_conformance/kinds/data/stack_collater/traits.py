"""The variations that a subject of the kind ``stack_collater`` may declare."""

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class StackCollaterTraits(Traits):
    skips_none: bool = trait("False if its dataset never gives None.", default=True)
    refills: bool = trait("Whether it repeats readable items to keep the batch's size.", default=False)


StackCollaterTrial = Trial[StackCollaterTraits]

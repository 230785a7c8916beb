"""The variations that a subject of the kind ``span_masker`` may declare."""

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class SpanMaskerTraits(Traits):
    width: int = trait("The channels, D, that it takes.", default=80, minimum=1)
    spares_last_frame: bool = trait(
        "Whether spans are meant to end before an item's last frame, as when starts are drawn below length − width.",
        default=False,
    )
    warps: bool | None = trait(
        "Whether it also warps time, as the full SpecAugment does; None finds that out.",
        default=None,
        bears_on=("rest_untouched",),
        tries=(True,),
    )


SpanMaskerTrial = Trial[SpanMaskerTraits]

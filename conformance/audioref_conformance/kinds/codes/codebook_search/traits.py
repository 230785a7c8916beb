"""The variations that a subject of the kind ``codebook_search`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class CodebookSearchTraits(Traits):
    metric: Literal["euclidean", "cosine"] = trait(
        "With `cosine`, rows and codes are scaled to length 1.",
        default="euclidean",
        bears_on=("nearest", "own_code", "any_layout", "off_origin", "low_precision", "lowest_tie"),
    )
    dim: int | None = trait("The only D that it takes, if it is fixed.", default=None, minimum=1)


CodebookSearchTrial = Trial[CodebookSearchTraits]

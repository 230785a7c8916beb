"""The variations that a subject of the kind ``shape_layer`` may declare."""

from typing import Literal

from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class ShapeLayerTraits(Traits):
    operation: Literal["flatten", "reshape", "crop"] = trait("What the layer does.")


ShapeLayerTrial = Trial[ShapeLayerTraits]

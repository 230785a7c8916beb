"""The requirements of a quantiser, by topic."""

# isort: off
from audioref_conformance.kinds.codes.quantizer.requirements import values, gradients, learning, revival, state
from audioref_conformance.kinds.codes.quantizer.requirements import masks, ranks

__all__ = ["gradients", "learning", "masks", "ranks", "revival", "state", "values"]

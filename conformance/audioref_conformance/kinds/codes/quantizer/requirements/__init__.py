"""The requirements of a quantiser, by topic."""

# isort: off
from audioref_conformance.kinds.codes.quantizer.requirements import (
    values,
    gradients,
    learning,
    revival,
    state,
    masks,
    ranks,
)
from audioref_conformance.kinds.codes.quantizer.requirements import waits

__all__ = ["gradients", "learning", "masks", "ranks", "revival", "state", "values", "waits"]

"""What a sampler must do."""

from audioref_conformance.kinds.data.sampler.contract import KIND
from audioref_conformance.kinds.data.sampler.driver import dealing
from audioref_conformance.kinds.data.sampler.requirements import coverage, order, streams
from audioref_conformance.kinds.data.sampling.requirements import SHARED

__all__ = ["coverage", "order", "streams"]

SHARED.add_to(KIND, dealing)

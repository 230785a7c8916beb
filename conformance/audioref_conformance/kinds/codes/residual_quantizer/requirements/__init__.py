"""The requirements of a residual quantiser, by topic. Those of one stage belong to the kind ``quantizer``."""

# isort: off
from audioref_conformance.kinds.codes.residual_quantizer.requirements import stages, state, masks, ranks

__all__ = ["masks", "ranks", "stages", "state"]

"""The reference's residual quantiser as subjects."""

from typing import Any

from audioref.quantization.residual import ResidualVQ
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND, ResidualQuantizer


def _adapted(module: Any) -> ResidualQuantizer:
    return {
        "module": module,
        "codebooks": lambda: [stage.embedding.weight for stage in module.stages],
        "decode": module.decode,
    }


@KIND.reference(layout="BDT", dropout="optional", mask=True)
def residual_vq_ema(dim: int, size: int, stages: int, dropout: bool) -> ResidualQuantizer:
    return _adapted(ResidualVQ(dim, size, stages, dropout=float(dropout), kmeans_iters=2))


@KIND.reference(layout="BTD", dropout="optional", mask=True)
def residual_vq_gradient(dim: int, size: int, stages: int, dropout: bool) -> ResidualQuantizer:
    return _adapted(ResidualVQ(dim, size, stages, -1, dropout=float(dropout), update="gradient", init_mode="first"))

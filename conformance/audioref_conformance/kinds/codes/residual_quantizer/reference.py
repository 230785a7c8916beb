"""The reference's residual quantiser as subjects."""

from typing import Any

from audioref.quantization.residual import ResidualVQ
from audioref_conformance.kinds.codes.baseline import add_baseline
from audioref_conformance.kinds.codes.driver import PLAIN_SIZE, Hooks
from audioref_conformance.kinds.codes.residual_quantizer.contract import KIND
from audioref_conformance.kinds.codes.residual_quantizer.driver import warmed


def _adapted(module: Any) -> Hooks:
    return {
        "module": module,
        "codebooks": lambda: [stage.embedding.weight for stage in module.stages],
        "decode": module.decode,
    }


@KIND.reference(layout="BDT", dropout="optional", mask=True)
def residual_vq_ema(dim: int, size: int, stages: int, dropout: bool) -> Hooks:
    return _adapted(ResidualVQ(dim, size, stages, dropout=float(dropout), kmeans_iters=2))


@KIND.reference(layout="BTD", dropout="optional", mask=True)
def residual_vq_gradient(dim: int, size: int, stages: int, dropout: bool) -> Hooks:
    return _adapted(ResidualVQ(dim, size, stages, -1, dropout=float(dropout), update="gradient", init_mode="first"))


add_baseline(KIND, lambda trial: warmed(trial, size=PLAIN_SIZE))

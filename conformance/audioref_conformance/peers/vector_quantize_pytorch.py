"""vector-quantize-pytorch's ``VectorQuantize`` and ``ResidualVQ``, from release 1.6 on."""

import inspect
from typing import Any

import torch.distributed as dist
import torch.nn.functional as F
from vector_quantize_pytorch import ResidualVQ, VectorQuantize

import audioref_conformance as ac

_KEYWORDS = inspect.signature(VectorQuantize).parameters
_REVIVAL = {"dead_code_threshold_ratio": 0.1} if "dead_code_threshold_ratio" in _KEYWORDS else {}
_SHARED: dict[str, Any] = {
    "layout": "BTD",
    "gradient": "rotation" if "rotation_trick" in _KEYWORDS else "straight_through",
}
_TRAITS: dict[str, Any] = {**_SHARED, "commitment": 1.0, "data_init": "optional", "revival": "optional", "mask": True}


def _adapted(dim: int, size: int, data_init: bool, revival: bool, **options: Any) -> dict[str, Any]:
    if revival:
        options |= _REVIVAL or {"threshold_ema_dead_code": 2}
    module = VectorQuantize(dim, size, kmeans_init=data_init, sync_codebook=dist.is_initialized(), **options)
    return {"module": module, "forward": lambda x, mask=None: module(x, mask=mask), "codebook": lambda: module.codebook}


@ac.quantizer(update="ema", decay=0.8, **_TRAITS)
def vector_quantize(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    return _adapted(dim, size, data_init, revival)


@ac.quantizer(update="ema", metric="cosine", **_TRAITS)
def vector_quantize_cosine(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    return _adapted(dim, size, data_init, revival, use_cosine_sim=True) | {
        "project_in": lambda x: F.normalize(x, dim=-1)
    }


@ac.quantizer(update="gradient", **_TRAITS)
def vector_quantize_learnable(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    return _adapted(dim, size, data_init, revival, learnable_codebook=True, ema_update=False)


@ac.residual_quantizer(dropout="optional", per_stage_gradient=True, mask=True, **_SHARED)
def residual_vq(dim: int, size: int, stages: int, dropout: bool) -> dict[str, Any]:
    module = ResidualVQ(
        dim=dim,
        codebook_size=size,
        num_quantizers=stages,
        quantize_dropout=dropout,
        sync_codebook=dist.is_initialized(),
    )

    def forward(x: Any, mask: Any = None) -> tuple[Any, ...]:
        values, indices, losses = module(x, mask=mask)
        return values, indices, losses.sum()

    def decode(indices: Any) -> Any:
        return module.get_codes_from_indices(indices).sum(0)

    return {"module": module, "forward": forward, "codebooks": lambda: module.codebooks, "decode": decode}

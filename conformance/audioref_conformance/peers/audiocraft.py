"""AudioCraft's quantisers, whose training loop averages their buffers over the ranks after each step."""

import runpy
from importlib.metadata import distribution
from typing import Any

import flashy

import audioref_conformance as ac

# This file alone, since importing the package needs xformers and spaCy, and with them an old torch.
_CORE = runpy.run_path(str(distribution("audiocraft").locate_file("audiocraft/quantization/core_vq.py")))


def _with_its_loop(module: Any) -> dict[str, Any]:
    return {"module": module, "after_step": lambda: flashy.distrib.sync_model(module)}


@ac.quantizer(layout="BDT", update="ema", decay=0.8, commitment=1.0, data_init="optional", revival="optional")
def vector_quantization(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    module = _CORE["VectorQuantization"](dim, size, kmeans_init=data_init, threshold_ema_dead_code=2 if revival else 0)
    return _with_its_loop(module) | {"codebook": lambda: module.codebook}


@ac.residual_quantizer(layout="BDT")
def residual_vector_quantization(dim: int, size: int, stages: int, dropout: bool) -> dict[str, Any]:
    options = {"dim": dim, "codebook_size": size, "kmeans_init": True, "threshold_ema_dead_code": 0}
    module = _CORE["ResidualVectorQuantization"](num_quantizers=stages, **options)

    def forward(x: Any) -> tuple[Any, ...]:
        values, indices, losses = module(x)
        return values, indices, losses.mean()

    def codebooks() -> list[Any]:
        return [layer.codebook for layer in module.layers]

    return _with_its_loop(module) | {"forward": forward, "codebooks": codebooks, "decode": module.decode}

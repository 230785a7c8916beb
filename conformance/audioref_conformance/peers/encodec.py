"""EnCodec's quantisers, with their own default decay."""

from typing import Any

from encodec.quantization.core_vq import ResidualVectorQuantization, VectorQuantization

import audioref_conformance as ac


@ac.quantizer(layout="BDT", update="ema", decay=0.99, commitment=1.0, data_init="optional", revival="optional")
def vector_quantization(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    module = VectorQuantization(dim, size, kmeans_init=data_init, threshold_ema_dead_code=2 if revival else 0)
    return {"module": module, "codebook": lambda: module.codebook}


@ac.residual_quantizer(layout="BDT")
def residual_vector_quantization(dim: int, size: int, stages: int, dropout: bool) -> dict[str, Any]:
    module = ResidualVectorQuantization(num_quantizers=stages, dim=dim, codebook_size=size, kmeans_iters=10)

    def forward(x: Any) -> tuple[Any, ...]:
        values, indices, losses = module(x)
        return values, indices, losses.mean()

    def codebooks() -> list[Any]:
        return [layer.codebook for layer in module.layers]

    return {"module": module, "forward": forward, "codebooks": codebooks, "decode": module.decode}

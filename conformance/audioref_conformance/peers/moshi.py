"""The quantiser of moshi's codec, Mimi. It averages over ranks in the stack, so one stage is a stack of one."""

from typing import Any

from moshi.quantization import ResidualVectorQuantizer

import audioref_conformance as ac


def _adapted(module: Any) -> dict[str, Any]:
    def forward(x: Any) -> tuple[Any, ...]:
        result = module(x, frame_rate=1)
        return result.x, result.codes, result.penalty

    return {"module": module, "forward": forward}


@ac.quantizer(layout="BDT", update="ema", decay=0.9, commitment=1.0, data_init="always", revival="optional")
def one_stage(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    module = ResidualVectorQuantizer(dim, n_q=1, bins=size, decay=0.9, threshold_usage_ratio=0.1 if revival else 0)
    return _adapted(module) | {"codebook": lambda: module.vq.layers[0].embedding}


@ac.residual_quantizer(layout="BDT", dropout="optional")
def stack(dim: int, size: int, stages: int, dropout: bool) -> dict[str, Any]:
    module = ResidualVectorQuantizer(6, dim, dim, stages, q_dropout=dropout, bins=size, threshold_usage_ratio=0)
    return _adapted(module) | {
        "codebooks": lambda: [layer.embedding for layer in module.vq.layers],
        "decode": module.decode,
        "before_stages": module.input_proj,
        "after_stages": module.output_proj,
    }

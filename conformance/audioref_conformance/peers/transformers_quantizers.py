"""The quantisers of transformers' DAC, EnCodec and Mimi. The last two can't train, and get random codes."""

from typing import Any

from transformers import DacConfig, EncodecConfig, MimiConfig
from transformers.models.dac.modeling_dac import DacResidualVectorQuantizer, DacVectorQuantize
from transformers.models.encodec.modeling_encodec import EncodecResidualVectorQuantizer
from transformers.models.mimi.modeling_mimi import MimiResidualVectorQuantizer

import audioref_conformance as ac


def _dac_config(dim: int, size: int, **options: Any) -> Any:
    # Each entry of downsampling_ratios would double the width.
    return DacConfig(encoder_hidden_size=dim, downsampling_ratios=[], codebook_size=size, codebook_dim=4, **options)


@ac.quantizer(layout="BDT", update="gradient", metric="cosine", commitment=0.25)
def dac_stage(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    module = DacVectorQuantize(_dac_config(dim, size))

    def forward(x: Any) -> tuple[Any, ...]:
        values, commitment, codebook_loss, indices, _ = module(x)
        return values, indices, 0.25 * commitment + codebook_loss

    projections = {"project_in": module.in_proj, "project_out": module.out_proj}
    return {"module": module, "forward": forward, "codebook": lambda: module.codebook.weight, **projections}


@ac.residual_quantizer(layout="BDT", metric="cosine", dropout="optional")
def dac(dim: int, size: int, stages: int, dropout: bool) -> dict[str, Any]:
    module = DacResidualVectorQuantizer(_dac_config(dim, size, n_codebooks=stages, quantizer_dropout=int(dropout)))

    def forward(x: Any) -> tuple[Any, ...]:
        values, indices, _, commitment, codebook_loss = module(x)
        return values, indices, (0.25 * commitment + codebook_loss).mean()

    return {
        "module": module,
        "forward": forward,
        "codebooks": lambda: [stage.codebook.weight for stage in module.quantizers],
        "decode": lambda indices: module.from_codes(indices)[0],
        "project_in": lambda stage, x: module.quantizers[stage].in_proj(x),
        "project_out": lambda stage, codes: module.quantizers[stage].out_proj(codes),
    }


def _from_tokens(module: Any, decode: Any) -> dict[str, Any]:
    def forward(x: Any) -> tuple[Any, ...]:
        indices = module.encode(x)
        return decode(indices), indices

    def codebooks() -> list[Any]:
        return [layer.codebook.embed for layer in module.layers]

    return {"module": module, "forward": forward, "codebooks": codebooks, "decode": decode}


@ac.residual_quantizer(layout="BDT", inference_only=True)
def encodec(dim: int, size: int, stages: int, dropout: bool) -> dict[str, Any]:
    # Its number of stages follows from a bandwidth, so it is built with more and cut short.
    module = EncodecResidualVectorQuantizer(EncodecConfig(codebook_size=size, codebook_dim=dim))
    module.layers, module.num_quantizers = module.layers[:stages], stages
    for layer in module.layers:
        layer.codebook.embed.normal_()
    return _from_tokens(module, module.decode)


@ac.residual_quantizer(layout="BDT", inference_only=True)
def mimi(dim: int, size: int, stages: int, dropout: bool) -> dict[str, Any]:
    config = MimiConfig(hidden_size=dim, codebook_size=size, codebook_dim=6, vector_quantization_hidden_dimension=6)
    module = MimiResidualVectorQuantizer(config, stages)
    for layer in module.layers:
        layer.codebook.embed_sum.normal_()
    projections = {"before_stages": module.input_proj, "after_stages": module.output_proj}
    return _from_tokens(module, lambda indices: module.decode(indices.transpose(0, 1))) | projections

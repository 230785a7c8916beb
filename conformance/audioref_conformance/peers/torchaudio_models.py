"""torchaudio's speech encoders, small and with random weights."""

from typing import Any

from torchaudio.models import Conformer, wav2vec2_model

import audioref_conformance as ac


@ac.padded_module(layout="BTD", width=16)
def conformer() -> Any:
    return Conformer(input_dim=16, num_heads=2, ffn_dim=32, num_layers=2, depthwise_conv_kernel_size=7)


def _wav2vec2(extractor_mode: str) -> Any:
    dropouts = ("projection_dropout", "attention_dropout", "ff_interm_dropout", "dropout", "layer_drop")
    return wav2vec2_model(
        extractor_mode=extractor_mode,
        extractor_conv_layer_config=[(16, 10, 5), (16, 8, 8), (16, 8, 8)],
        extractor_conv_bias=True,
        encoder_embed_dim=16,
        encoder_pos_conv_kernel=8,
        encoder_pos_conv_groups=2,
        encoder_num_layers=2,
        encoder_num_heads=2,
        encoder_ff_interm_features=32,
        encoder_layer_norm_first=True,
        aux_num_out=None,
        **{f"encoder_{name}": 0.1 for name in dropouts},
    )


@ac.padded_module(layout="BT")
def wav2vec2_layer_norm() -> Any:
    return _wav2vec2("layer_norm")

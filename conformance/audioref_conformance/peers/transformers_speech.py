"""transformers' wav2vec 2.0 with its Gumbel quantiser, and Mimi's quantiser: small, and with random weights."""

from typing import Any

import torch
from torch import Tensor
from transformers import MimiConfig, Wav2Vec2Config, Wav2Vec2Model
from transformers.models.mimi.modeling_mimi import MimiSplitResidualVectorQuantizer
from transformers.models.wav2vec2.modeling_wav2vec2 import Wav2Vec2GumbelVectorQuantizer

import audioref_conformance as ac

_SMALL: dict[str, Any] = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "conv_dim": [16] * 7}


def _wav2vec2(**options: Any) -> Any:
    model = Wav2Vec2Model(Wav2Vec2Config(intermediate_size=32, **_SMALL, **options))

    def forward(x: Tensor, lengths: Tensor) -> tuple[Tensor, Any]:
        real = torch.arange(x.shape[1], device=x.device) < lengths[:, None]
        return model(x, real.long()).last_hidden_state, model._get_feat_extract_output_lengths(lengths)

    return forward


@ac.padded_module(layout="BT")
def wav2vec2_layer_norm() -> Any:
    """The design of the large checkpoints."""
    return _wav2vec2(feat_extract_norm="layer", do_stable_layer_norm=True, conv_bias=True)


@ac.padded_module(layout="BT")
def wav2vec2_group_norm() -> Any:
    """The design of the base checkpoints, and the default."""
    return _wav2vec2()


@ac.tokenizer(layout="BTD", width=16, size=20)
def gumbel_quantizer() -> dict[str, Any]:
    """It gives no tokens of its own. They are the largest logit of each of its two groups."""
    module = Wav2Vec2GumbelVectorQuantizer(Wav2Vec2Config(num_codevectors_per_group=20, codevector_dim=8, **_SMALL))
    codes = torch.nn.init.uniform_(module.codevectors)
    return {
        "module": module,
        "encode": lambda x: module.weight_proj(x).unflatten(-1, (2, 20)).argmax(-1),
        "decode": lambda tokens: codes[0, tokens + tokens.new_tensor([0, 20])].flatten(-2),
        "forward": lambda x: module(x)[0],
    }


@ac.tokenizer(layout="BDT", width=16, size=32)
def mimi_quantizer() -> dict[str, Any]:
    sizes: dict[str, Any] = {"codebook_size": 32, "codebook_dim": 8, "vector_quantization_hidden_dimension": 8}
    module = MimiSplitResidualVectorQuantizer(MimiConfig(hidden_size=16, num_quantizers=4, **sizes))
    return {"module": module, "encode": lambda x: module.encode(x).transpose(0, 1), "decode": module.decode}

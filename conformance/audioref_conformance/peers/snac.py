"""SNAC, whose stages run at different frame rates: its quantiser, and a small whole codec with random weights."""

from typing import Any

from snac import SNAC
from snac.vq import ResidualVectorQuantize

import audioref_conformance as ac


@ac.tokenizer(layout="BDT", width=16, size=64)
def multi_rate_quantizer() -> dict[str, Any]:
    module = ResidualVectorQuantize(input_dim=16, codebook_size=64, codebook_dim=4, vq_strides=[4, 2, 1])
    return {
        "module": module,
        "encode": lambda x: module(x)[1],
        "decode": module.from_codes,
        "forward": lambda x: module(x)[0],
    }


@ac.tokenizer(layout="BDT", width=1, size=64, length=1024)
def codec() -> dict[str, Any]:
    rates: dict[str, Any] = {"encoder_rates": [4, 8], "decoder_rates": [8, 4], "vq_strides": [2, 1]}
    module = SNAC(encoder_dim=4, decoder_dim=16, attn_window_size=None, codebook_size=64, **rates)
    return {"module": module, "encode": module.encode, "decode": module.decode, "forward": lambda x: module(x)[0]}

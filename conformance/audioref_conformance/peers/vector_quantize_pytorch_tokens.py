"""vector-quantize-pytorch's finite scalar, lookup-free, grouped and multi-head quantisers."""

from collections.abc import Callable
from typing import Any

from vector_quantize_pytorch import FSQ, LFQ, GroupedResidualVQ, VectorQuantize

import audioref_conformance as ac


def _adapted(module: Any, decode: Callable[..., Any]) -> dict[str, Any]:
    return {"module": module, "encode": lambda x: module(x)[1], "decode": decode, "forward": lambda x: module(x)[0]}


@ac.tokenizer(layout="BTD", width=4, size=1000)
def fsq() -> dict[str, Any]:
    module = FSQ([8, 5, 5, 5])
    return _adapted(module, module.indices_to_codes)


@ac.tokenizer(layout="BTD", width=16, size=1024)
def lfq() -> dict[str, Any]:
    module = LFQ(dim=16, codebook_size=1024)
    return _adapted(module, module.indices_to_codes)


@ac.tokenizer(layout="BTD", width=16, size=32)
def grouped() -> dict[str, Any]:
    module = GroupedResidualVQ(dim=16, groups=2, num_quantizers=2, codebook_size=32)
    return _adapted(module, module.get_output_from_indices)


@ac.tokenizer(layout="BTD", width=16, size=32)
def multi_head() -> dict[str, Any]:
    module = VectorQuantize(dim=16, codebook_size=32, heads=2, codebook_dim=4, separate_codebook_per_head=True)
    return _adapted(module, module.get_output_from_indices)

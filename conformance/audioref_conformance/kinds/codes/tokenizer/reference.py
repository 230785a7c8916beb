"""The reference's quantisers as tokenisers."""

from typing import Any

from audioref import FiniteScalarQuantizer, ResidualVQ, VectorQuantizer
from audioref_conformance.kinds.codes.tokenizer.contract import KIND


def _adapted(module: Any) -> dict[str, Any]:
    return {"module": module, "encode": module.encode, "decode": module.decode, "forward": lambda x: module(x)[0]}


@KIND.reference(layout="BDT", width=4, size=1000)
def finite_scalar_tokens() -> dict[str, Any]:
    return _adapted(FiniteScalarQuantizer([8, 5, 5, 5]))


@KIND.reference(layout="BDT", width=8, size=32)
def vector_tokens() -> dict[str, Any]:
    return _adapted(VectorQuantizer(8, 32))


@KIND.reference(layout="BDT", width=8, size=32)
def residual_tokens() -> dict[str, Any]:
    return _adapted(ResidualVQ(8, 32, 3))

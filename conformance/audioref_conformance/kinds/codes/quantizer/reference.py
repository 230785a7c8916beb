"""The reference's quantisers as subjects. Short ages and a quick decay keep the training runs short."""

from typing import Any

from audioref.quantization.explicit import VectorQuantizer
from audioref.quantization.implicit import VQ
from audioref_conformance.kinds.codes.baseline import add_baseline
from audioref_conformance.kinds.codes.driver import PLAIN_SIZE, Hooks
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import warmed

_TRAITS: dict[str, Any] = {"layout": "BDT", "commitment": 0.25, "data_init": "optional", "revival": "optional"}


_UNSCALED = (
    "VQ adds its loss's gradient in the backward pass, where no loss scale can reach it. That is its interface; with a "
    "GradScaler or gradient accumulation, use VectorQuantizer."
)


@KIND.reference(update="gradient", known={"loss_scaling": _UNSCALED}, **_TRAITS)
def vq(dim: int, size: int, data_init: bool, revival: bool) -> Hooks:
    module = VQ(dim, size, init_mode="first" if data_init else "normal", max_age=2 if revival else None)
    return {"module": module, "codebook": lambda: module.embedding.weight}


def _explicit(dim: int, size: int, data_init: bool, revival: bool, update: str) -> Hooks:
    start, age = "kmeans" if data_init else "normal", 2 if revival else None
    module = VectorQuantizer(dim, size, update=update, decay=0.8, init_mode=start, kmeans_iters=3, max_age=age)
    return {"module": module, "codebook": lambda: module.embedding.weight}


@KIND.reference(update="ema", decay=0.8, mask=True, **_TRAITS)
def vector_quantizer_ema(dim: int, size: int, data_init: bool, revival: bool) -> Hooks:
    return _explicit(dim, size, data_init, revival, "ema")


@KIND.reference(update="gradient", mask=True, **_TRAITS)
def vector_quantizer_gradient(dim: int, size: int, data_init: bool, revival: bool) -> Hooks:
    return _explicit(dim, size, data_init, revival, "gradient")


add_baseline(KIND, lambda trial: warmed(trial, size=PLAIN_SIZE))

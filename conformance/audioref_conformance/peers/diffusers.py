"""diffusers' ``VectorQuantizer``, with its default loss and with ``legacy=False``, which ``VQModel`` doesn't use."""

from typing import Any

from diffusers.models.autoencoders.vae import VectorQuantizer

import audioref_conformance as ac


def _adapted(dim: int, size: int, **options: Any) -> dict[str, Any]:
    module = VectorQuantizer(size, dim, beta=0.25, **options)

    def forward(x: Any) -> tuple[Any, ...]:
        values, loss, (_, _, indices) = module(x)
        return values, indices, loss

    return {"module": module, "forward": forward, "codebook": lambda: module.embedding.weight}


@ac.quantizer(layout="BDHW", update="gradient", commitment=0.25)
def default_loss(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    return _adapted(dim, size)


@ac.quantizer(layout="BDHW", update="gradient", commitment=0.25)
def corrected_loss(dim: int, size: int, data_init: bool, revival: bool) -> dict[str, Any]:
    return _adapted(dim, size, legacy=False)

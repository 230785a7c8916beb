"""Hints on undeclared features, as quantisers and their stacks share them."""

from collections.abc import Callable
from typing import Any

import torch

from audioref_conformance.kinds.codes.quantizer.adapter import Adapted
from audioref_conformance.kinds.codes.quantizer.histories import batch
from audioref_conformance.kinds.codes.quantizer.oracle import gradients


def _declare(name: str, value: object) -> str:
    return f"behaves as if {name}={value!r}: declare it to turn this check on"


def declare_switch(name: str, shows: Callable[[bool], bool]) -> str | None:
    """``shows(on)`` says whether the feature is seen when the adapter's argument ``name`` is ``on``."""
    if not shows(True):
        return None
    return _declare(name, "always" if shows(False) else "optional")


def declare_mask(subject: Adapted[Any]) -> str | None:
    """A second argument is a mask if it keeps the loss's gradient off the vectors marked False, and only those."""
    x, real = batch(0).requires_grad_(), torch.arange(180) % 30 < 20
    try:
        values, _, loss = subject.run(subject.laid_out(x), subject.mask_laid_out(real))
    except Exception:
        return None
    felt = gradients(0 * values.sum() + (0 if loss is None else loss), [x]).view_as(x).any(1)
    return _declare("mask", True) if felt[real].any() and not felt[~real].any() else None

"""The reference's masker as a subject."""

from torch import Tensor

from audioref import mask_spans
from audioref_conformance.kinds.signal.span_masker.contract import KIND


@KIND.reference(width=16)
def time_masks(x: Tensor, lengths: Tensor) -> Tensor:
    return mask_spans(x, lengths)

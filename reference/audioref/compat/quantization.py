"""The copied code's name for ``quantize``."""

from torch import Tensor

from audioref.quantization.implicit import check_and_quantize

__all__ = ["VectorQuantization"]


class VectorQuantization:
    """``audioref.quantize``, called as an autograd function is. Like the copied code, it doesn't refuse float16."""

    @staticmethod
    def apply(inputs: Tensor, codebook: Tensor, commitment: float = 0.25, dim: int = 1) -> tuple[Tensor, Tensor]:
        """(…, D), (K, D) → codes (…, D) and indices (…, 1). Vectors lie along the last axis, whatever ``dim`` is."""
        return check_and_quantize(inputs, codebook, commitment, refuse_float16=False)

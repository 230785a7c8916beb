"""Fast scores with a proven error bound, which tell the rows that are sure from those that are close.

With x and c centred, the score |c|² − 2·x·c orders the codes as the distance does. Computed in floating point, in any
order of summation, it is off by at most e·(|x|² + |c|²), where e covers the centring, the norm and the dot product.
Each code's bias is lowered by its own share of that. The best code is then surely the nearest if every other score
exceeds its score by more than the margin 2e·(|x|² + |c|²), which depends on no other code's norm.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

# The centre is a median, which a few far-off dead codes can't move, of about this many codes.
CENTRE_SAMPLE = 32


@dataclass(frozen=True)
class Scoring:
    """A codebook prepared so that ``bias + centred(x) @ weights.T`` gives the scores.

    Attributes:
        centre: (D,), wide enough for both inputs.
        weights: (K, D), −2 times the centred codes.
        bias: (K,).
        code_margins: (K,), each code's part of the margin.
        row_factor: Times a centred row's squared norm, that row's part of the margin.
        row_limit: A row whose squared norm isn't below this may overflow, and is never sure.
    """

    centre: Tensor
    weights: Tensor
    bias: Tensor
    code_margins: Tensor
    row_factor: float
    row_limit: float

    def centred(self, x: Tensor) -> Tensor:
        return (x.to(self.centre.dtype) - self.centre).to(self.weights.dtype)

    def margins(self, centred: Tensor, best_codes: Tensor) -> Tensor:
        """For each row, how far above the best score another code's may lie and that code still be the nearest."""
        norms = torch.linalg.vector_norm(centred, dim=1).square_()
        return torch.where(norms < self.row_limit, norms * self.row_factor + self.code_margins[best_codes], torch.inf)


def prepare(codebook: Tensor, x_dtype: torch.dtype, dtype: torch.dtype) -> Scoring:
    """For scoring rows of ``x_dtype`` in ``dtype``, which is float32 or float64."""
    dimensions = codebook.shape[1]
    error = score_error(dimensions, dtype, codebook.device)

    centre = centre_of(codebook, x_dtype, dtype).nan_to_num(0, 0, 0)
    weights = (codebook - centre).to(dtype).contiguous()
    norms = torch.linalg.vector_norm(weights, dim=1).square_()
    # A NaN, infinite or huge code gets a constant score below its true one, and is never a sure winner.
    tame = norms < code_limit(dtype)
    if not weights.is_cpu or not tame.all():
        weights.masked_fill_(~tame[:, None], 0)
    bias = torch.where(tame, norms * (1 - error), code_limit(dtype) / 2)
    code_margins = torch.where(tame, norms * (2 * error) + underflow_error(dimensions, dtype), torch.inf)
    return Scoring(centre, weights.mul_(-2), bias, code_margins, 2 * error, row_limit(dtype))


def centre_of(codebook: Tensor, *dtypes: torch.dtype) -> Tensor:
    """(K, D) → (D,), in float64 if the codebook or one of ``dtypes`` is, and otherwise in float32."""
    sample = codebook[:: max(1, int(codebook.shape[0]) // CENTRE_SAMPLE)]
    sample = sample.to(torch.float64 if torch.float64 in (codebook.dtype, *dtypes) else torch.float32)
    # Not median(), which CUDA refuses under torch.use_deterministic_algorithms.
    return sample.sort(0).values[(int(sample.shape[0]) - 1) // 2]


def relative_error(dimensions: int, dtype: torch.dtype) -> float:
    """The factor e of a score's error."""
    # Roundings: D for the norm, 2D for the dot product, and a few for centring and comparing. In float64 the
    # definition's own rounding is of the same size, so they count double.
    return math.expm1((3 * dimensions + 16) * torch.finfo(dtype).eps * (1 if dtype == torch.float64 else 0.5))


def tf32_error(dimensions: int) -> float:
    """What a product in TF32 adds to the factor e."""
    # Both operands lose up to 2⁻¹⁰ of their size, and 2·|x|·|c| ≤ |x|² + |c|². Tensor cores also truncate each term and
    # each partial sum, where float32 would round: twice 2⁻²³ for each dimension.
    return math.expm1(2 * 2**-10 + dimensions * 2**-22)


def score_error(dimensions: int, dtype: torch.dtype, device: torch.device) -> float:
    """The factor e for torch's own matrix product, under its present settings."""
    in_tf32 = dtype == torch.float32 and _matmul_precision(device) == "tf32"
    return relative_error(dimensions, dtype) + (tf32_error(dimensions) if in_tf32 else 0)


def underflow_error(dimensions: int, dtype: torch.dtype) -> float:
    """What a score can lose besides, in products too small to hold."""
    return 16 * dimensions * torch.finfo(dtype).tiny


def code_limit(dtype: torch.dtype) -> float:
    """A centred code's score can't overflow if its squared norm is below this, and the row's below ``row_limit``."""
    return torch.finfo(dtype).max / 64


def row_limit(dtype: torch.dtype) -> float:
    return code_limit(dtype) / 64


def product_dtype(device: torch.device) -> torch.dtype:
    """Float32, unless torch is set to multiply it more coarsely than TF32, which would leave most rows close."""
    return torch.float32 if _matmul_precision(device) in ("ieee", "none", "tf32") else torch.float64


def _matmul_precision(device: torch.device) -> str:
    """The search follows this setting: it is process-wide, so changing it would race."""
    if device.type == "mps":
        return "ieee"
    matmul = torch.backends.cuda.matmul if device.type == "cuda" else getattr(torch.backends.mkldnn, "matmul", None)
    if precision := getattr(matmul, "fp32_precision", None):
        return precision
    lowest = "tf32" if device.type == "cuda" else "bf16"
    return {"highest": "ieee", "high": "tf32", "medium": lowest}[torch.get_float32_matmul_precision()]


def has_float64(device: torch.device) -> bool:
    """False on Apple's GPUs and some of Intel's."""
    if device.type == "xpu":
        return torch.xpu.get_device_properties(device).has_fp64
    return device.type != "mps"

"""A quantiser that stalls the GPU. The plain one does too, so this starts from one that never waits."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from audioref_conformance.kinds.codes.driver import Hooks
from audioref_conformance.kinds.codes.quantizer.contract import KIND


class NeverWaits(nn.Module):
    """(B, T, D) → values, indices (B, T) and a loss."""

    def __init__(self, dim: int, size: int) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.randn(size, dim))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        indices = (x[..., None, :] - self.codes).square().sum(-1).argmin(-1)
        codes = self.codes[indices]
        return x + (codes - x).detach(), indices, F.mse_loss(codes, x.detach()) + 0.25 * F.mse_loss(x, codes.detach())


class _CountsInPython(NeverWaits):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, indices, loss = super().forward(x)
        self.usage = [int((indices == code).sum()) for code in range(len(self.codes))]
        return values, indices, loss


@KIND.fault("host_waits", layout="BTD", update="gradient", commitment=0.25)
def counts_usage_in_python(dim: int, size: int, data_init: bool, revival: bool) -> Hooks:
    """Reads each code's count back from the GPU, for a log."""
    module = _CountsInPython(dim, size)
    return {"module": module, "codebook": lambda: module.codes}

"""A stand-in for ``SyncBatchNorm``'s function, whose kernels only CUDA has."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from audioref_conformance.engine.simulated.runtime import Patches


def patches() -> Patches:
    yield torch.nn.modules.batchnorm, {"sync_batch_norm": _SyncBatchNorm}


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, group: Any) -> Tensor:
        context.group, total = group, values.clone()
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _SumOverRanks.apply(gradient.contiguous(), context.group), None


class _SyncBatchNorm:
    @staticmethod
    def apply(x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> Tensor:
        running_mean, running_var, eps, momentum, group, _ = rest
        # float64, since the variance is a difference of two sums.
        rows = x.transpose(0, 1).flatten(1).double()
        sums = torch.stack([rows.sum(1), rows.square().sum(1), torch.full_like(rows[:, 0], rows.shape[1])])
        total, squares, count = _SumOverRanks.apply(sums, group)
        mean = total / count
        variance = squares / count - mean.square()
        if running_mean is not None:
            with torch.no_grad():
                running_mean.lerp_(mean.to(running_mean), momentum)
                running_var.lerp_((variance * count / (count - 1)).to(running_var), momentum)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shift = (0 if bias is None else bias) - mean * scale
        shape = (-1, *[1] * (x.ndim - 2))
        return (x * scale.view(shape) + shift.view(shape)).to(x.dtype)

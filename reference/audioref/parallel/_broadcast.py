"""Differentiable copies of a module's tensors on other devices."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.parallel import comm

from audioref.parallel._devices import suits_cuda_primitives


def broadcast(tensors: Sequence[torch.Tensor], devices: Sequence[torch.device]) -> list[dict[int, torch.Tensor]]:
    """For each of ``devices[1:]``, a copy of every tensor under the ``id`` of its original on ``devices[0]``."""
    targets = devices[1:]
    # On a repeated GPU torch's broadcast may return the original's memory, and replicas would race on its buffers.
    distinct = len(set(devices)) == len(devices)
    together = [tensor for tensor in tensors if targets and distinct and suits_cuda_primitives(tensor, devices)]
    moved = iter(_CoalescedBroadcast.apply([device.index for device in devices], *together) if together else ())
    copies = [{id(tensor): next(moved) for tensor in together} for _ in targets]
    for device, on_device in zip(targets, copies, strict=True):
        on_device.update({id(each): each.to(device, copy=True) for each in tensors if id(each) not in on_device})
    return copies


class _CoalescedBroadcast(torch.autograd.Function):
    """Copies to ``gpus[1:]``, GPU by GPU, in a few large transfers.

    torch's own ``Broadcast`` calls the same two primitives, but gives unused parameters a gradient of zeros where the
    plain module gives None. Weight decay and momentum would then move them.
    """

    @staticmethod
    def forward(ctx: Any, gpus: list[int], *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.set_materialize_grads(False)
        ctx.gpus, ctx.source = gpus, tensors[0].device
        copies = comm.broadcast_coalesced(tensors, gpus)[1:]
        ctx.targets = [on_gpu[0].device for on_gpu in copies]
        trained = ctx.needs_input_grad[1:]
        ctx.mark_non_differentiable(*(copy for on_gpu in copies for i, copy in enumerate(on_gpu) if not trained[i]))
        return tuple(copy for on_gpu in copies for copy in on_gpu)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        count = len(gradients) // len(ctx.targets)
        totals: list[torch.Tensor | None] = [None] * count
        together = {}
        for position in range(count):
            parts = [part for part in gradients[position::count] if part is not None]
            dense_everywhere = len(parts) == len(ctx.targets) and all(part.layout == torch.strided for part in parts)
            # Grad mode is on here only for a second derivative, which the coalesced sum would cut off.
            if dense_everywhere and not torch.is_grad_enabled():
                together[position] = parts
            elif parts:
                first, *others = (part.to(ctx.source) for part in parts)
                totals[position] = sum(others, first)
        if together:
            # The reduction must have a term on its destination. Replica 0's own gradient arrives by another path.
            zeros = [torch.zeros_like(parts[0], device=ctx.source) for parts in together.values()]
            sums = comm.reduce_add_coalesced([zeros, *zip(*together.values(), strict=True)], ctx.gpus[0])
            for position, total in zip(together, sums, strict=True):
                totals[position] = total
        return (None, *totals)

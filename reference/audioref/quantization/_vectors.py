"""Batches of vectors: checking them, and drawing from all ranks' at once."""

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from audioref._distributed import world_size
from audioref.quantization._graphs import is_exporting


def working_dtype(*tensors: Tensor) -> torch.dtype:
    """Float64 if any tensor is, else float32: sums and squares overflow or stall in half precision."""
    return torch.float64 if any(tensor.dtype == torch.float64 for tensor in tensors) else torch.float32


def check_floating(name: str, value: object) -> None:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        found = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name} must be a floating-point tensor, got {found}")


def check_codes(name: str, codes: Tensor | np.ndarray) -> Tensor:
    """``codes`` as a tensor, once they are known to be a finite (K, D) codebook."""
    if isinstance(codes, np.ndarray):
        codes = torch.from_numpy(codes.copy())
    check_floating(name, codes)
    if codes.ndim != 2 or codes.numel() == 0:
        raise ValueError(f"{name} must be (K, D) and not empty, got shape {tuple(codes.shape)}")
    if len(broken := (~codes.isfinite().all(1)).nonzero()):
        raise ValueError(f"{name} must be finite, but code {int(broken[0, 0])} is not")
    return codes


def vectors_last(name: str, x: Tensor, dim: int, codebook: Tensor) -> Tensor:
    """A view of ``x`` with axis ``dim`` last, once it is known to fit ``codebook`` (K, D)."""
    check_floating(name, x)
    if not -x.ndim <= dim < x.ndim or x.shape[dim] != codebook.shape[1]:
        raise ValueError(
            f"{name} of shape {tuple(x.shape)} must have size {codebook.shape[1]} on axis {dim}, "
            f"to match the codebook of shape {tuple(codebook.shape)}"
        )
    if x.device != codebook.device:
        raise ValueError(f"{name} is on {x.device}, but the codebook is on {codebook.device}")
    return x.movedim(dim % x.ndim, x.ndim - 1)


def last_axis_to(dim: int, x: Tensor) -> Tensor:
    """The way back from ``vectors_last``. Both count axes from 0, which the tracing ONNX exporter needs."""
    return x.movedim(x.ndim - 1, dim % x.ndim)


def mean_divisor(vectors: Tensor) -> Tensor | int:
    """The number of elements of ``vectors`` (N, D), or 1 if there are none."""
    if is_exporting():  # Export takes a dynamic size to be at least 2, and would drop the max().
        return (torch.ones_like(vectors[:, 0]).sum() * vectors.shape[1]).clamp(min=1)
    return max(vectors.numel(), 1)


def is_broken(vectors: Tensor) -> Tensor:
    """(N, D) → (N,) bool: which hold NaN or ±∞. One sum finds those, several times faster than testing each element."""
    return (vectors.detach().sum(1, dtype=working_dtype(vectors)) * 0).isnan()  # ∞ · 0 is NaN.


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """From the CPU to ``device``. CUDA takes its copy at once, so the host needn't wait for the device."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def sum_over_ranks(tensor: Tensor) -> Tensor:
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def draw_distinct(vectors: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Up to ``count`` different finite rows, drawn evenly from all ranks' ``vectors`` (N, D). The same on each rank.

    Every row gets a random key and the lowest keys win, so a rank needs to send only its own lowest ``count``.
    Each rank must bring its own ``generator``.
    """
    finite = (~is_broken(vectors).cpu()).nonzero()[:, 0]
    # The keys stay on the CPU, since some devices have no float64.
    keys, order = torch.rand(len(finite), generator=generator, dtype=torch.float64, device="cpu").sort(stable=True)
    drawn, places = _first_distinct(vectors, finite[order], count)
    if world_size() == 1:
        return drawn

    # all_gather aborts on unequal shapes, so short offers are padded with rows whose key is infinite. Keys travel as
    # their bits, in int64.
    offered_keys = keys.new_full((count,), torch.inf)
    offered_keys[: len(drawn)] = keys[places]
    keys = _gather(send(offered_keys.view(torch.int64), vectors.device)).cpu().view(torch.float64)
    pool = _gather(F.pad(drawn.to(working_dtype(drawn)), (0, 0, 0, count - len(drawn))))
    keys, order = keys.sort(stable=True)
    return _first_distinct(pool, order[keys.isfinite()], count)[0].to(vectors.dtype)


def _gather(tensor: Tensor) -> Tensor:
    parts = [torch.empty_like(tensor) for _ in range(world_size())]
    dist.all_gather(parts, tensor)
    return torch.cat(parts)


def _first_distinct(vectors: Tensor, order: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first ``count`` different rows of ``vectors[order]``, and their places in ``order``, which is on the CPU.

    Equal rows (silence) would make dead codes.
    """
    if len(order) == 0:
        return vectors[:0], order
    examined = count
    while True:  # unique() is slow on rows, so it sees no more of them than it must.
        head = vectors.index_select(0, send(order[:examined], vectors.device))
        distinct, group = head.cpu().to(working_dtype(vectors)).unique(dim=0, return_inverse=True)
        if len(distinct) >= count or examined >= len(order):
            break
        examined *= 4
    places = torch.arange(len(head), device="cpu")
    first = places.new_zeros(len(distinct)).scatter_reduce_(0, group, places, "amin", include_self=False)
    first = first.sort().values[:count]
    return head.index_select(0, send(first, vectors.device)), first

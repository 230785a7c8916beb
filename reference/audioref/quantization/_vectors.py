"""Batches of vectors: checking them, and drawing from all ranks' at once."""

import torch
import torch.distributed as dist
from torch import Tensor

from audioref._distributed import world_size


def working_dtype(*tensors: Tensor) -> torch.dtype:
    """Float64 if any tensor is, else float32: sums and squares overflow or stall in half precision."""
    return torch.float64 if any(tensor.dtype == torch.float64 for tensor in tensors) else torch.float32


def check_floating(name: str, value: object) -> None:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        found = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name} must be a floating-point tensor, got {found}")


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
    return x.movedim(dim, -1)


def is_finite(vectors: Tensor) -> Tensor:
    """(N, D) → (N,) bool. One sum finds NaN and ±∞, several times faster than testing each element."""
    return vectors.detach().sum(1, dtype=working_dtype(vectors)).isfinite()


def sum_over_ranks(tensor: Tensor) -> Tensor:
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def draw_distinct(vectors: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Up to ``count`` different finite rows, drawn evenly from all ranks' ``vectors`` (N, D). The same on each rank.

    Every row gets a random key and the lowest keys win, so a rank needs to send only its own lowest ``count``.
    Each rank must bring its own ``generator``.
    """
    vectors = vectors[is_finite(vectors)]
    keys = torch.rand(len(vectors), generator=generator, dtype=torch.float64, device="cpu").to(vectors.device)
    chosen = _lowest_distinct(vectors, keys, count)
    if world_size() == 1:
        return vectors[chosen]

    # all_gather aborts on unequal shapes, so short offers are padded with rows whose key is infinite.
    offer = keys.new_full((count, 1 + vectors.shape[1]), torch.inf)
    offer[: len(chosen), 0] = keys[chosen]
    offer[: len(chosen), 1:] = vectors[chosen]
    offers = [torch.empty_like(offer) for _ in range(world_size())]
    dist.all_gather(offers, offer)
    pool = torch.cat(offers)
    pool = pool[pool[:, 0].isfinite()]
    return pool[_lowest_distinct(pool[:, 1:], pool[:, 0], count), 1:].to(vectors.dtype)


def _lowest_distinct(vectors: Tensor, keys: Tensor, count: int) -> Tensor:
    """Positions of the ``count`` different rows with the lowest keys. Equal rows (silence) would make dead codes."""
    order = keys.argsort(stable=True)
    if len(order) == 0:
        return order
    examined = count
    while True:  # unique() is slow on rows, so it sees no more of them than it must.
        head = order[:examined]
        distinct, group = vectors[head].to(working_dtype(vectors)).unique(dim=0, return_inverse=True)
        if len(distinct) >= count or examined >= len(order):
            break
        examined *= 4
    places = torch.arange(len(head), device=head.device)
    first = places.new_zeros(len(distinct)).scatter_reduce_(0, group, places, "amin", include_self=False)
    return head[first.sort().values[:count]]

"""Independent random streams from one seed."""

import hashlib

import torch


def derive_seed(*parts: int | str) -> int:
    """A 63-bit seed for ``parts``. Hashing keeps (seed 1, epoch 1) apart from (seed 2, epoch 0), unlike a sum.

    Saved sampler, loader and quantiser state depends on these values: they must never change.
    """
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def seeded_generator(*parts: int | str) -> torch.Generator:
    """A CPU generator seeded with ``derive_seed(*parts)``."""
    return torch.Generator().manual_seed(derive_seed(*parts))


def lap_seed(seed: int, lap: int) -> int:
    """The seed of a loader's further pass within one epoch. The first pass is lap 0, and keeps ``seed``."""
    return derive_seed(seed, "lap", lap) if lap else seed

"""This process's place among the ranks."""

import torch.distributed as dist


def in_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def world_size() -> int:
    """The size of the default process group, or 1 without one."""
    return dist.get_world_size() if in_group() else 1


def rank() -> int:
    """The rank in the default process group, or 0 without one."""
    return dist.get_rank() if in_group() else 0

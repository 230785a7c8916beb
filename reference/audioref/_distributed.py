"""This process's place among the ranks."""

import torch.distributed as dist


def world_size() -> int:
    """The size of the default process group, or 1 without one."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    """The rank in the default process group, or 0 without one."""
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0

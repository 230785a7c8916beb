"""Checks on the values that meters take."""

import math
import numbers

import numpy as np
import torch
from torch import Tensor


def real_tensor(name: str, value: object) -> Tensor:
    """``value`` as a detached real tensor, which may share its memory. A device tensor stays on its device."""
    if isinstance(value, numbers.Real):
        return torch.tensor(float(value), dtype=torch.float64, device="cpu")
    if isinstance(value, Tensor) and not value.is_complex():
        return value.detach()
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        try:
            return torch.from_numpy(np.asarray(value).astype(np.float64, casting="same_kind"))
        except (TypeError, ValueError, RuntimeError):
            pass
    raise TypeError(f"{name} must be a real number or tensor, got {value!r}")


def real_scalar(name: str, value: object) -> Tensor:
    """``value`` as a tensor of shape (), as in ``real_tensor``."""
    tensor = real_tensor(name, value)
    if tensor.numel() != 1:
        raise ValueError(f"{name} must have one element, got shape {tuple(tensor.shape)}")
    return tensor.reshape(())


def real_weight(name: str, value: object) -> Tensor:
    """As ``real_scalar``, finite and not negative. One on a device isn't checked, since that would wait for it."""
    weight = real_scalar(name, value)
    if weight.is_cpu and not 0 <= float(weight) < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, got {float(weight)}")
    return weight

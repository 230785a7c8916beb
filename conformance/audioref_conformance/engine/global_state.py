"""Process-wide switches that a target may flip for its own training run, and that would trip the checks up."""

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np
import torch


def reset_global_state() -> None:
    """Back to what a new interpreter has, as far as the checks depend on it."""
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    torch.set_anomaly_enabled(False)
    np.seterr(all="warn", under="ignore")
    if any(action == "error" for action, *_ in warnings.filters):
        warnings.resetwarnings()


@contextlib.contextmanager
def unchanged_global_state() -> Iterator[None]:
    """Round a call of the adapter, which may import the training script that flips them."""
    dtype, gradients = torch.get_default_dtype(), torch.is_grad_enabled()
    try:
        yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(gradients)

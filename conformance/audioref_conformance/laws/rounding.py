"""How far two outputs of a sound model may lie apart, and how to hold its random draws fixed."""

import contextlib
import random
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from audioref_conformance.engine.errors import NotApplicable


def gaussian(seed: int, *shape: int) -> Tensor:
    # Far from the global generator's seeds: else a subject's own noise or codebook would be a copy of its input.
    generator = torch.Generator().manual_seed(seed + 987_654_321)
    return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")


def peak(values: Tensor) -> float:
    """The largest finite magnitude, or 0."""
    return float(values.detach().nan_to_num(0, 0, 0).abs().max()) if values.numel() else 0.0


def rounding(values: Tensor) -> float:
    """How far sums in another order may move ``values``: 1e-4 of their peak, which is 800 float32 roundings."""
    return peak(values) * max(1e-4, 4 * torch.finfo(values.dtype).eps if values.is_floating_point() else 0)


@contextlib.contextmanager
def fixed_draws(seed: int = 0) -> Iterator[None]:
    """Seeds Python's, NumPy's and torch's generators for the block, and then puts them back as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    gpu_states = [torch.cuda.get_rng_state(gpu) for gpu in gpus]
    cpu_state = torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if gpus:
        torch.cuda.manual_seed_all(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(cpu_state)
        for gpu, state in enumerate(gpu_states):
            torch.cuda.set_rng_state(state, gpu)


def steady_output(run: Callable[[Tensor], Tensor], x: Tensor, *, same_draws: bool) -> tuple[Tensor, float]:
    """``run(x)`` under ``fixed_draws()``, and how far from it a sound model's output for the same input may lie.

    Depth and logarithms magnify rounding, so the model is measured: it is allowed 10 times what a change of 1e-6 in
    its input does, which is 8 float32 roundings. Without ``same_draws``, the allowance also covers the model's own
    randomness, which a batch of another shape would draw differently.
    """
    with fixed_draws():
        output = run(x)
    if x.is_floating_point():
        x = x + x * max(1e-6, torch.finfo(x.dtype).eps) * gaussian(99, *x.shape).to(x)
    with fixed_draws(0 if same_draws else 1):
        nudged = run(x)
    if nudged.shape != output.shape:
        raise NotApplicable("the shape of its output varies from call to call, even in evaluation mode")
    allowance = rounding(output) + 10 * peak(nudged.double() - output.double())
    if allowance > 0.5 * peak(output) > 0:
        raise NotApplicable("its output varies from call to call, even in evaluation mode")
    return output, allowance

"""Exact nearest-code search."""

import contextlib
import functools
import importlib
import logging
from types import ModuleType

import torch
from torch import Tensor

from audioref._arguments import check_choice
from audioref.quantization.search.definition import nearest_by_definition
from audioref.quantization.search.settle import DIRECT_ELEMENTS, settle

__all__ = ["nearest_code"]

_MODULES = {"torch": "blocked", "numba": "fused_cpu", "triton": "fused_cuda"}
_BACKENDS = ("auto", "definition", *_MODULES)
# Below this many products, loading the compiled kernel would cost more than it could save in a short run.
_FUSED_PRODUCTS = 1 << 22


def nearest_code(x: Tensor, codebook: Tensor, backend: str = "auto") -> Tensor:
    """The index of the code nearest to each row: (N, D), (K, D) → (N,) int64.

    Every backend returns the argmin of the float64 squared distances, summed in ascending dimension order, and the
    lowest index on ties. A NaN distance counts as +∞: a row that holds a NaN gets index 0, and a code that holds
    one is chosen only if it is code 0 and no distance is finite.

    Args:
        x: Vectors of any floating dtype and memory layout.
        codebook: Codes on the same device.
        backend: ``definition`` (plain and slow), ``torch`` (any device), ``numba`` (CPU), ``triton`` (CUDA), or
            ``auto``, which takes ``numba`` for large CPU inputs if it is installed, and otherwise ``torch``.
    """
    check_choice("backend", backend, _BACKENDS)
    _check_tensors(x, codebook)
    if backend == "numba" and not x.is_cpu:
        raise ValueError(f"backend 'numba' needs CPU tensors, got tensors on {x.device}")
    if len(x) == 0:
        return x.new_empty(0, dtype=torch.int64)
    if torch.compiler.is_compiling():
        return torch.compiler.disable(_search)(x.detach(), codebook.detach(), backend)
    return _search(x.detach(), codebook.detach(), backend)


def _search(x: Tensor, codebook: Tensor, backend: str) -> Tensor:
    if backend == "auto":
        backend = _choose(len(x) * codebook.numel(), x.is_cpu)
    if backend == "definition":
        return nearest_by_definition(x, codebook)
    has_autocast = torch.amp.autocast_mode.is_autocast_available(x.device.type)
    with torch.autocast(x.device.type, enabled=False) if has_autocast else contextlib.nullcontext():
        return settle(x, codebook, *_load(backend).search(x, codebook))


def _choose(products: int, on_cpu: bool) -> str:
    # The Triton kernel stays out until it has passed on a real GPU.
    if not on_cpu:
        return "torch"
    if products <= DIRECT_ELEMENTS:
        return "definition"
    return "numba" if products >= _FUSED_PRODUCTS and _has_fused_cpu() else "torch"


@functools.cache
def _has_fused_cpu() -> bool:
    try:
        _load("numba").search(torch.ones(1, 1, device="cpu").float(), torch.ones(1, 1, device="cpu").float())
    except Exception as error:  # Whatever stops an optional compiler, the answer is the same without it.
        logging.getLogger(__name__).info("the fused CPU search is unavailable: %s", error)
        return False
    return True


def _load(backend: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.{_MODULES[backend]}")
    except ImportError as error:
        raise ImportError(
            f"backend {backend!r} can't load ({error}); install it with: pip install {backend}"
        ) from error


def _check_tensors(x: object, codebook: object) -> None:
    for name, value in (("x", x), ("codebook", codebook)):
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            found = value.dtype if isinstance(value, Tensor) else type(value).__name__
            raise TypeError(f"{name} must be a floating-point tensor, got {found}")
    assert isinstance(x, Tensor)
    assert isinstance(codebook, Tensor)
    shapes = f"got x of shape {tuple(x.shape)} and codebook of shape {tuple(codebook.shape)}"
    if x.ndim != 2 or codebook.ndim != 2 or x.shape[1] != codebook.shape[1]:
        raise ValueError(f"x must be (N, D) and codebook (K, D), {shapes}")
    if codebook.numel() == 0:
        raise ValueError(f"codebook must not be empty, {shapes}")
    if x.device != codebook.device:
        raise ValueError(f"x is on {x.device}, but codebook is on {codebook.device}")

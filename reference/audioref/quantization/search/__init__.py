"""Exact nearest-code search."""

import contextlib
import functools
import importlib
import logging
from types import ModuleType

import torch
from torch import Tensor

from audioref._arguments import check_choice
from audioref.quantization._graphs import as_operator, is_exporting
from audioref.quantization._vectors import check_floating
from audioref.quantization.search.definition import nearest_by_definition
from audioref.quantization.search.scoring import has_float64, product_dtype
from audioref.quantization.search.settle import DIRECT_ELEMENTS, settle
from audioref.quantization.search.shortlist import search_for_export

__all__ = ["nearest_code"]

_MODULES = {"torch": "blocked", "shortlist": "shortlist", "numba": "fused_cpu", "triton": "fused_cuda"}
_BACKENDS = ("auto", "definition", *_MODULES)
# Below this many products, loading the compiled kernel would cost more than it could save in a short run.
_FUSED_PRODUCTS = 1 << 22


def nearest_code(x: Tensor, codebook: Tensor, backend: str = "auto") -> Tensor:
    """The index of the code nearest to each row: (N, D), (K, D) → (N,) int64.

    Every backend returns the argmin of the float64 squared distances, summed in ascending dimension order, and the
    lowest index on ties. A NaN distance counts as +∞: a row that holds a NaN gets index 0, and a code that holds
    one is chosen only if it is code 0 and no distance is finite. In an exported graph, distances that agree to
    float64's rounding may fall the other way.

    Args:
        x: Vectors of any floating dtype and memory layout.
        codebook: Codes on the same device.
        backend: ``definition`` (plain and slow), ``torch`` (any device), ``shortlist`` (any device with float64),
            ``numba`` (CPU), ``triton`` (CUDA), or ``auto``, which takes ``shortlist`` on a GPU, ``numba`` for large
            CPU inputs if it is installed, and otherwise ``torch``.
    """
    check_choice("backend", backend, _BACKENDS)
    _check_tensors(x, codebook)
    if backend == "numba" and not x.is_cpu:
        raise ValueError(f"backend 'numba' needs CPU tensors, got tensors on {x.device}")
    x, codebook = x.detach(), codebook.detach()
    if is_exporting():
        return search_for_export(x, codebook)
    if torch.compiler.is_dynamo_compiling():
        return _search_operator(x, codebook, backend)
    return _search(x, codebook, backend)


def nearest_code_unless(
    flags: dict[str, Tensor], x: Tensor, codebook: Tensor
) -> tuple[Tensor | None, dict[str, Tensor]]:
    """``nearest_code``, or None if any of ``flags`` (1-D, bool, beside ``x``) holds a True. And those, on the CPU.

    It waits for a GPU once: the flags come along with the news of which rows are close.
    """
    if x.is_cpu or len(x) == 0 or not has_float64(x.device):
        flags = {name: flag.cpu() for name, flag in flags.items()}
        return None if any(flag.any() for flag in flags.values()) else nearest_code(x, codebook), flags
    x, codebook = x.detach(), codebook.detach()
    with _without_autocast(x.device):
        indices, close = _load(_choose(len(x) * codebook.numel(), x.device)).search(x, codebook)
        close, *fetched = torch.cat([close, *flags.values()]).cpu().split([len(x), *map(len, flags.values())])
        flags = dict(zip(flags, fetched, strict=True))
        return None if any(flag.any() for flag in fetched) else settle(x, codebook, indices, close), flags


def _search(x: Tensor, codebook: Tensor, backend: str) -> Tensor:
    if len(x) == 0:
        return x.new_empty(0, dtype=torch.int64)
    if backend == "auto":
        backend = _choose(len(x) * codebook.numel(), x.device)
    if backend == "definition":
        return nearest_by_definition(x.cpu(), codebook.cpu()).to(x.device)
    if not has_float64(x.device) and (backend == "shortlist" or product_dtype(x.device) == torch.float64):
        return _search(x.cpu(), codebook.cpu(), "auto").to(x.device)
    with _without_autocast(x.device):
        indices, close = _load(backend).search(x, codebook)
        return indices if close is None else settle(x, codebook, indices, close.cpu())


_search_operator = as_operator("nearest_code", _search, lambda x, *_: x.new_empty(x.shape[0], dtype=torch.int64))


def _without_autocast(device: torch.device) -> contextlib.AbstractContextManager[object]:
    has_autocast = torch.amp.autocast_mode.is_autocast_available(device.type)
    return torch.autocast(device.type, enabled=False) if has_autocast else contextlib.nullcontext()


def _choose(products: int, device: torch.device) -> str:
    # The Triton kernels stay out until they have passed on a real GPU.
    if device.type != "cpu":
        return "shortlist" if has_float64(device) else "torch"
    if products <= DIRECT_ELEMENTS:
        return "definition"
    return "numba" if products >= _FUSED_PRODUCTS and _has_fused_cpu() else "torch"


@functools.cache
def _has_fused_cpu() -> bool:
    try:
        codes = torch.eye(8, dtype=torch.float32, device="cpu")
        _load("numba").search(codes, codes)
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


def _check_tensors(x: Tensor, codebook: Tensor) -> None:
    check_floating("x", x)
    check_floating("codebook", codebook)
    if x.ndim != 2 or codebook.ndim != 2 or x.shape[1] != codebook.shape[1]:
        raise ValueError(f"x must be (N, D) and codebook (K, D), {_shapes(x, codebook)}")
    if codebook.numel() == 0:
        raise ValueError(f"codebook must not be empty, {_shapes(x, codebook)}")
    if x.device != codebook.device:
        raise ValueError(f"x is on {x.device}, but codebook is on {codebook.device}")


def _shapes(x: Tensor, codebook: Tensor) -> str:
    return f"got x of shape {tuple(x.shape)} and codebook of shape {tuple(codebook.shape)}"

"""How torch's CUDA kernels differ from its CPU kernels: what may mix, what makes the host wait, what they refuse.

Operations go by their ATen names, and ``given`` holds their arguments by the names in the schema.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from audioref_conformance.engine.simulated.state import HOST, device_at, place_of

Given = dict[str, Any]

_INDEXING = {"index", "_unsafe_index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index_put"}
_FILLS_THAT_READ_A_VALUE = {"masked_fill", "masked_fill_", "index_fill", "index_fill_"}
_CROSS_DEVICES = {"copy_", "copy", "_foreach_copy_", "resize_as_", "is_same_size", "is_set_to", "bernoulli_"}
_CROSS_DEVICES |= {"_sparse_coo_tensor_with_dims_and_tensors"}  # Its parts come from C++, which places nothing.
_REFUSE_HOST_SCALARS = {"cat", "stack", "equal", "index_select", "gather", "embedding"}
# Their result is a Python value, or its shape depends on values.
_READ_VALUES = {
    *("_local_scalar_dense", "allclose", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd"),
    *("nonzero", "masked_select", "bincount", "_unique", "_unique2", "unique_dim", "unique_consecutive"),
}
_NEED_FLOATS = {"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "convolution"}
_NONDETERMINISTIC = {
    *("avg_pool3d_backward", "_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward"),
    *("adaptive_max_pool2d_backward", "fractional_max_pool2d_backward", "fractional_max_pool3d_backward"),
    *("upsample_linear1d_backward", "upsample_bilinear2d_backward", "upsample_bicubic2d_backward"),
    *("upsample_trilinear3d_backward", "grid_sampler_2d_backward", "grid_sampler_3d_backward"),
    *("reflection_pad1d_backward", "reflection_pad2d_backward", "reflection_pad3d_backward"),
    *("_ctc_loss_backward", "histc", "put", "put_"),
}
# A bad index in these stops the kernel, and with it every later use of CUDA in the process.
_ASSERT_ON_INDICES = _INDEXING | {
    *("embedding", "index_select", "gather", "take", "nll_loss_forward", "nll_loss2d_forward"),
    *("scatter", "scatter_", "scatter_add", "scatter_add_", "index_add", "index_add_", "index_copy", "index_copy_"),
}


def check_places(name: str, given: Given, tensors: Sequence[torch.Tensor], written: Sequence[torch.Tensor]) -> None:
    """Raise as CUDA does if ``tensors``, of which the operation changes ``written``, can't meet in it."""
    if name in _CROSS_DEVICES:
        return
    exempt = []
    if name in _INDEXING:
        exempt = [index for index in given["indices"] if index is not None]
        home = _place(given["self"])
        if any(_place(index) not in (HOST, home) for index in exempt):
            raise RuntimeError(
                f"indices should be either on cpu or on the same device as the indexed tensor ({device_at(home)})"
            )
        if "values" in given and given["values"].ndim == 0:
            exempt.append(given["values"])
    elif name in _FILLS_THAT_READ_A_VALUE or name == "fill_":
        exempt = [given["value"]]
    if name not in _REFUSE_HOST_SCALARS:
        exempt += [each for each in tensors if each.ndim == 0 and _place(each) == HOST and not _among(each, written)]
    places = list(dict.fromkeys(_place(each) for each in tensors if not _among(each, exempt)))
    if len(places) > 1:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{device_at(places[0])} and {device_at(places[1])}! (in {name})"
        )


def makes_host_wait(name: str, given: Given) -> bool:
    """For an operation with a tensor on a device."""
    if name == "copy_":
        return not given.get("non_blocking") and HOST in (place_of(given["self"]), place_of(given["src"]))
    if name in _INDEXING:
        return _indexing_waits(given)
    if name in _FILLS_THAT_READ_A_VALUE:
        return isinstance(given["value"], torch.Tensor) and place_of(given["value"]) >= 0
    if name == "fill_":
        return place_of(given["self"]) == HOST
    if name == "repeat_interleave":
        return given.get("output_size") is None
    if name == "equal":
        first, second = given["self"], given["other"]
        return first.shape == second.shape and first.numel() > 0 and not _same_view(first, second)
    if name == "histc":
        return given.get("min", 0) == given.get("max", 0)
    return name in _READ_VALUES


def _same_view(first: torch.Tensor, second: torch.Tensor) -> bool:
    return (first.data_ptr(), first.dtype, first.stride()) == (second.data_ptr(), second.dtype, second.stride())


def _indexing_waits(given: Given) -> bool:
    indices = [index for index in given["indices"] if index is not None]
    masks = [index for index in indices if index.dtype in (torch.bool, torch.uint8)]
    from_host = "values" in given and place_of(given["values"]) == HOST
    if from_host and len(masks) == len(indices) == 1 and given["values"].numel() == 1 and not given.get("accumulate"):
        return place_of(masks[0]) == HOST  # `x[mask] = 0` becomes masked_fill.
    # The host must count a mask that is on the device, and send indices that aren't.
    return from_host or any(_among(index, masks) != (place_of(index) == HOST) for index in indices)


def check_kernel(name: str, given: Given, tensors: Sequence[torch.Tensor]) -> None:
    """Raise as CUDA does where it lacks a kernel that the CPU has."""
    if name in _NEED_FLOATS and not (tensors[0].is_floating_point() or tensors[0].is_complex()):
        raise RuntimeError(f'"{name}_cuda" not implemented for {tensors[0].dtype}')
    if torch.are_deterministic_algorithms_enabled() and _is_nondeterministic(name, given):
        message = (
            f"{name} on CUDA does not have a deterministic implementation, "
            "but you set 'torch.use_deterministic_algorithms(True)'"
        )
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=1)


def _is_nondeterministic(name: str, given: Given) -> bool:
    if name in ("median", "nanmedian"):
        return "dim" in given
    if name == "bincount":
        return given.get("weights") is not None
    if name in ("scatter_reduce", "scatter_reduce_"):
        return given["reduce"] == "prod"
    if name == "nll_loss2d_forward":
        return given["reduction"] != 0
    return name in _NONDETERMINISTIC


def is_device_side_assert(name: str, error: Exception) -> bool:
    """Whether CUDA would meet the CPU kernel's ``error`` only inside its own kernel."""
    if name == "multinomial":
        return "probability" in str(error) or "invalid multinomial distribution" in str(error)
    if name in _ASSERT_ON_INDICES:
        return "out of bounds" in str(error) or "index out of range" in str(error)
    return name == "_assert_async"


def lacks_cpu_kernel(error: Exception) -> bool:
    """Whether ``error`` says that the CPU can't do what CUDA may."""
    signs = ("from the 'CPU' backend", "not implemented for 'Half'", "not implemented for 'BFloat16'")
    return any(sign in str(error) for sign in (*signs, "ComplexHalf", "Unsupported dtype Half"))


def _place(tensor: torch.Tensor) -> int:
    return max(HOST, place_of(tensor))


def _among(tensor: torch.Tensor, others: Sequence[Any]) -> bool:
    return any(tensor is other for other in others)

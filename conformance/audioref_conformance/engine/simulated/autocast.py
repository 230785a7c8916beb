"""CUDA's autocast, whose lists of operations are not the CPU's. They are those of ATen's ``autocast_mode.h``."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from audioref_conformance.engine.simulated.state import place_of, tensors_in

_TO_LOW_PRECISION = {
    *("conv1d", "conv2d", "conv3d", "conv_tbc", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"),
    *("convolution", "prelu", "addmm", "addmv", "addr", "matmul", "__matmul__", "einsum", "mm", "mv", "linear"),
    *("addbmm", "baddbmm", "bmm", "chain_matmul", "linalg_multi_dot", "linalg_vecdot", "linalg_matmul"),
    *("scaled_dot_product_attention", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"),
    *("lstm", "gru", "rnn_tanh", "rnn_relu"),
}
_TO_FLOAT32 = {
    *("acos", "asin", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log2", "log1p", "reciprocal", "rsqrt"),
    *("sinh", "tan", "pow", "__pow__", "square", "softplus", "layer_norm", "rms_norm", "group_norm", "norm"),
    *("frobenius_norm", "nuclear_norm", "cosine_similarity", "dist", "pdist", "cdist", "renorm", "logsumexp"),
    *("poisson_nll_loss", "cosine_embedding_loss", "nll_loss", "nll_loss_nd", "cross_entropy_loss", "kl_div"),
    *("hinge_embedding_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "mse_loss", "margin_ranking_loss"),
    *("multilabel_margin_loss", "soft_margin_loss", "triplet_margin_loss", "multi_margin_loss"),
    *("binary_cross_entropy_with_logits", "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
    *("prod", "softmax", "log_softmax", "cumprod", "cumsum", "sum"),
    *("linalg_norm", "linalg_vector_norm", "linalg_matrix_norm"),
}
_TO_WIDEST = {
    *("addcdiv", "addcmul", "atan2", "bilinear", "cross", "dot", "vdot", "grid_sampler", "index_put", "tensordot"),
    "scatter_add",
}


def call_on_device(func: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """``func(*args, **kwargs)`` under CUDA's autocast, if that is on, and never under the CPU's."""
    if torch.is_autocast_enabled("cuda") and kwargs.get("out") is None:
        dtype = _dtype_for(name, tensors_in([*args, *kwargs.values()]))
        if dtype is not None:
            args, kwargs = _cast(args, dtype), {key: _cast(value, dtype) for key, value in kwargs.items()}
    if not torch.is_autocast_enabled("cpu"):
        return func(*args, **kwargs)
    torch.set_autocast_enabled("cpu", False)
    try:
        return func(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", True)


def _dtype_for(name: str, tensors: list[torch.Tensor]) -> torch.dtype | None:
    if name == "binary_cross_entropy":
        raise RuntimeError("torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast")
    if name in _TO_LOW_PRECISION:
        return torch.get_autocast_dtype("cuda")
    if name in _TO_FLOAT32 or (name in _TO_WIDEST and any(each.dtype == torch.float32 for each in tensors)):
        return torch.float32
    return None


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_cast(each, dtype) for each in value)
    is_eligible = isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype != torch.float64
    return value.to(dtype) if is_eligible and place_of(value) >= 0 else value

"""Data parallelism under the copied code's name."""

from typing import Any

import torch

from audioref.parallel import data_parallel


def data_parallel_workaround(model: torch.nn.Module, *input: Any) -> Any:
    """``model(*input)`` over every GPU, gathered on the first. Without a GPU it is a plain call."""
    return data_parallel(model, *input, lists="share")

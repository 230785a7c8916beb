"""The clip dataset under its old spellings."""

import os
from typing import Any

import numpy as np
import torch

from audioref.datasets.clips import ClipDataset
from audioref.datasets.standardizing import standardize_exactly

__all__ = ["Dataset", "norm"]


class Dataset(ClipDataset):
    """``ClipDataset`` with channel 0, the FFT resampler and ``on_error="skip"``, as in the copied code.

    An item is ``(clip, row id)``, has the label too with ``retType``, or is None.
    """

    def __init__(
        self, df: Any, audiopath: str | os.PathLike[str], sr: float, sampleDur: float, retType: bool = False
    ) -> None:
        # The copied code takes a rate such as 16e3.
        rate: Any = int(sr) if isinstance(sr, float) and sr.is_integer() else sr
        super().__init__(df, audiopath, rate, sampleDur, bool(retType), channel=0, resampler="fft", on_error="skip")
        self.df, self.audiopath, self.sr, self.sampleDur, self.retType = df, audiopath, sr, sampleDur, retType


def norm(arr: Any) -> Any:
    """``arr`` with mean 0 and population deviation 1 over all its values. Constant input gives zeros.

    A tensor gives a tensor, without gradient, and anything else an array. Floating input keeps its dtype.
    """
    if isinstance(arr, torch.Tensor):
        result = torch.as_tensor(standardize_exactly(arr.detach().cpu().double().numpy()))
        return result.to(arr.device, arr.dtype if arr.is_floating_point() else torch.float32)
    values = np.asarray(arr)
    return standardize_exactly(values).astype(values.dtype if values.dtype.kind == "f" else np.float64, copy=False)

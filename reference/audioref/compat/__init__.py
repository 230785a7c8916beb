"""The reference under the spellings of the code that people copy, so that moving over is one import line."""

from typing import TYPE_CHECKING

from audioref._lazy import lazy_exports

if TYPE_CHECKING:
    from audioref.compat.clips import Dataset as Dataset, norm as norm
    from audioref.compat.layers import Croper2D as Croper2D
    from audioref.compat.loading import (
        VocoderDataset as VocoderDataset,
        build_dataloader as build_dataloader,
        collate_fn as collate_fn,
    )
    from audioref.compat.mel import PseudoDataset as PseudoDataset, preprocess as preprocess
    from audioref.compat.parallel import data_parallel_workaround as data_parallel_workaround
    from audioref.compat.quantization import VectorQuantization as VectorQuantization

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "clips": ["Dataset", "norm"],
        "loading": ["VocoderDataset", "build_dataloader", "collate_fn"],
        "mel": ["PseudoDataset", "preprocess"],
        "layers": ["Croper2D"],
        "parallel": ["data_parallel_workaround"],
        "quantization": ["VectorQuantization"],
    },
)

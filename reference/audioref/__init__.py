"""Reference implementations of the parts that PyTorch audio training is made of."""

from typing import TYPE_CHECKING

from audioref._lazy import lazy_exports

if TYPE_CHECKING:
    from audioref import compat as compat, parallel as parallel
    from audioref.collation import (
        CropCollater as CropCollater,
        collate as collate,
        collate_1d as collate_1d,
        collate_2d as collate_2d,
        collate_skip_none as collate_skip_none,
    )
    from audioref.datasets.clips import ClipDataset as ClipDataset
    from audioref.datasets.mel import MelDataset as MelDataset, PseudoDataset as PseudoDataset
    from audioref.datasets.store import IndexedDataset as IndexedDataset, IndexedDatasetBuilder as IndexedDatasetBuilder
    from audioref.datasets.vocoder import VocoderDataset as VocoderDataset
    from audioref.features import LogMel as LogMel
    from audioref.layers import Crop2D as Crop2D, Flatten as Flatten, Reshape as Reshape
    from audioref.loading import build_dataloader as build_dataloader
    from audioref.metrics.accumulators import (
        InfStorageLossAccumulator as InfStorageLossAccumulator,
        LossAccumulator as LossAccumulator,
    )
    from audioref.metrics.window import ValueWindow as ValueWindow
    from audioref.parallel import data_parallel as data_parallel
    from audioref.quantization.explicit import VectorQuantizer as VectorQuantizer
    from audioref.quantization.implicit import VQ as VQ, quantize as quantize
    from audioref.quantization.residual import ResidualVQ as ResidualVQ
    from audioref.quantization.search import nearest_code as nearest_code
    from audioref.sampling.bucket import BucketBatchSampler as BucketBatchSampler
    from audioref.sampling.endless import EndlessDistributedSampler as EndlessDistributedSampler
    from audioref.sampling.sharded import ShardedSampler as ShardedSampler

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "collation": ["CropCollater", "collate", "collate_1d", "collate_2d", "collate_skip_none"],
        "compat": ["compat"],
        "datasets.clips": ["ClipDataset"],
        "datasets.mel": ["MelDataset", "PseudoDataset"],
        "datasets.store": ["IndexedDataset", "IndexedDatasetBuilder"],
        "datasets.vocoder": ["VocoderDataset"],
        "features": ["LogMel"],
        "layers": ["Crop2D", "Flatten", "Reshape"],
        "loading": ["build_dataloader"],
        "metrics.accumulators": ["InfStorageLossAccumulator", "LossAccumulator"],
        "metrics.window": ["ValueWindow"],
        "parallel": ["data_parallel", "parallel"],
        "quantization.explicit": ["VectorQuantizer"],
        "quantization.implicit": ["VQ", "quantize"],
        "quantization.residual": ["ResidualVQ"],
        "quantization.search": ["nearest_code"],
        "sampling.bucket": ["BucketBatchSampler"],
        "sampling.endless": ["EndlessDistributedSampler"],
        "sampling.sharded": ["ShardedSampler"],
    },
)

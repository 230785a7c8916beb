"""Reference implementations of the parts that PyTorch audio training is made of."""

from audioref._lazy import lazy_exports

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

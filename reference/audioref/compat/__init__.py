"""The reference under the spellings of the code that people copy, so that moving over is one import line."""

from audioref._lazy import lazy_exports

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

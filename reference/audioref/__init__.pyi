from . import compat as compat, parallel as parallel
from .augmentation import mask_spans as mask_spans, mix_at_snr as mix_at_snr
from .collation import (
    CropCollater as CropCollater,
    collate as collate,
    collate_1d as collate_1d,
    collate_2d as collate_2d,
    collate_skip_none as collate_skip_none,
)
from .datasets.clips import ClipDataset as ClipDataset
from .datasets.mel import MelDataset as MelDataset, PseudoDataset as PseudoDataset
from .datasets.resampling import resample as resample
from .datasets.store import IndexedDataset as IndexedDataset, IndexedDatasetBuilder as IndexedDatasetBuilder
from .datasets.vocoder import VocoderDataset as VocoderDataset
from .features import LogMel as LogMel, standardize as standardize
from .layers import Crop2D as Crop2D, Flatten as Flatten, Reshape as Reshape
from .loading import build_dataloader as build_dataloader
from .losses import MelLoss as MelLoss, MultiResolutionSTFTLoss as MultiResolutionSTFTLoss
from .metrics.accumulators import (
    InfStorageLossAccumulator as InfStorageLossAccumulator,
    LossAccumulator as LossAccumulator,
)
from .metrics.window import ValueWindow as ValueWindow
from .parallel import data_parallel as data_parallel
from .quantization.explicit import VectorQuantizer as VectorQuantizer
from .quantization.finite_scalar import FiniteScalarQuantizer as FiniteScalarQuantizer
from .quantization.implicit import VQ as VQ, quantize as quantize
from .quantization.residual import ResidualVQ as ResidualVQ
from .quantization.search import nearest_code as nearest_code
from .sampling.bucket import BucketBatchSampler as BucketBatchSampler
from .sampling.endless import EndlessDistributedSampler as EndlessDistributedSampler
from .sampling.sharded import ShardedSampler as ShardedSampler

__version__: str

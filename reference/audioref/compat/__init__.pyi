from .clips import Dataset as Dataset, norm as norm
from .layers import Croper2D as Croper2D
from .loading import (
    VocoderDataset as VocoderDataset,
    build_dataloader as build_dataloader,
    collate_fn as collate_fn,
)
from .mel import PseudoDataset as PseudoDataset, preprocess as preprocess
from .parallel import data_parallel_workaround as data_parallel_workaround
from .quantization import VectorQuantization as VectorQuantization

from . import laws as laws
from .api import check as check, parametrize as parametrize
from .engine.chart import Chart as Chart
from .engine.errors import (
    AdapterError as AdapterError,
    NotApplicable as NotApplicable,
    Skipped as Skipped,
    UsageError as UsageError,
    Violation as Violation,
)
from .engine.explore import Machine as Machine
from .engine.kind import Kind as Kind, Subject as Subject
from .engine.results import Result as Result, SubjectReport as SubjectReport
from .engine.traits import Traits as Traits, trait as trait
from .engine.trial import Trial as Trial
from .expectations import (
    as_tensor as as_tensor,
    brief as brief,
    expect as expect,
    expect_close as expect_close,
    must_raise as must_raise,
    need as need,
    require_attributes as require_attributes,
)
from .kinds.codes.codebook_search import codebook_search as codebook_search
from .kinds.codes.quantizer import quantizer as quantizer
from .kinds.codes.residual_quantizer import residual_quantizer as residual_quantizer
from .kinds.codes.tokenizer import tokenizer as tokenizer
from .kinds.data.batch_sampler import batch_sampler as batch_sampler
from .kinds.data.clip_reader import clip_reader as clip_reader
from .kinds.data.crop_collater import crop_collater as crop_collater
from .kinds.data.dataset import dataset as dataset
from .kinds.data.loader import loader as loader
from .kinds.data.pad_collater import pad_collater as pad_collater
from .kinds.data.pipeline import pipeline as pipeline
from .kinds.data.record_store import record_store as record_store
from .kinds.data.sampler import sampler as sampler
from .kinds.data.stack_collater import stack_collater as stack_collater
from .kinds.meters.accumulator import accumulator as accumulator
from .kinds.meters.window import window as window
from .kinds.models.data_parallel import data_parallel as data_parallel
from .kinds.models.padded_module import padded_module as padded_module
from .kinds.models.shape_layer import shape_layer as shape_layer
from .kinds.run import run as run
from .kinds.signal.audio_loss import audio_loss as audio_loss
from .kinds.signal.log_mel import log_mel as log_mel
from .kinds.signal.noise_mixer import noise_mixer as noise_mixer
from .kinds.signal.resampler import resampler as resampler
from .kinds.signal.span_masker import span_masker as span_masker
from .rehearse_command import rehearse as rehearse

"""The contract of a resampler."""

import numpy as np

from audioref_conformance.kinds.signal.resampler.driver import resampled
from audioref_conformance.kinds.signal.resampler.traits import ResamplerTraits
from audioref_conformance.kinds.toolkit import Kind, template_beside

KIND = Kind(
    name="resampler",
    summary="Brings a wave from one sample rate to another.",
    arguments=("wave", "source_rate", "target_rate"),
    returns="`wave`, which is float32 (n,) on the CPU, at `target_rate` Hz: a 1-D tensor or array",
    smoke=lambda trial: resampled(trial, 0.5 * np.sin(np.arange(4800) / 10), 48_000, 16_000),
    preload=("scipy.signal",),
    traits=ResamplerTraits,
    template=template_beside(__file__),
)

"""The contract of a loss between waves."""

from pathlib import Path

from audioref_conformance.kinds.signal.audio_loss.driver import Driver
from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTraits
from audioref_conformance.kinds.toolkit import Kind

KIND = Kind(
    name="audio_loss",
    summary="A loss between a batch of estimated waves and their targets.",
    arguments=(),
    returns="`f(estimate, target)` or `f(estimate, target, lengths)`, which takes waves (B, T) and gives a scalar",
    smoke=lambda trial: Driver(trial),
    traits=AudioLossTraits,
    template=Path(__file__).with_name("template.py").read_text(encoding="utf-8"),
)

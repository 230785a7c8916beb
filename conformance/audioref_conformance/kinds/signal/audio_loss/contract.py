"""The contract of a loss."""

from audioref_conformance.kinds.signal.audio_loss.driver import Driver
from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTraits
from audioref_conformance.kinds.toolkit import Kind, template_beside

KIND = Kind(
    name="audio_loss",
    summary="A loss on a batch of waves, frames, labels or critics' scores.",
    arguments=(),
    returns="`f(estimate, target)` or `f(estimate, target, lengths)`, perhaps with an argument `weights` of the "
    "target's shape, which gives a scalar or `(total, a dict of its parts)`",
    smoke=lambda trial: Driver(trial),
    traits=AudioLossTraits,
    template=template_beside(__file__),
)

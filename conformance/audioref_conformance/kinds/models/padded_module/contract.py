"""The contract of a module that takes a padded batch."""

from audioref_conformance.kinds.models.padded_module.driver import Driver
from audioref_conformance.kinds.models.padded_module.traits import PaddedModuleTraits
from audioref_conformance.kinds.toolkit import Kind, template_beside

KIND = Kind(
    name="padded_module",
    summary="An encoder, front end, pooling layer or normaliser that takes a padded batch and its lengths.",
    arguments=(),
    returns="`f(x, lengths)`, which gives `y`, `(y, lengths or a bool mask)` or a dict of them, and may have "
    "`f.stream`",
    smoke=lambda trial: Driver(trial),
    traits=PaddedModuleTraits,
    template=template_beside(__file__),
)

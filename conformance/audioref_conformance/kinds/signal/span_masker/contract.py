"""The contract of a span masker."""

from audioref_conformance.kinds.signal.span_masker.driver import shortest_length
from audioref_conformance.kinds.signal.span_masker.traits import SpanMaskerTraits
from audioref_conformance.kinds.toolkit import Kind, template_beside

KIND = Kind(
    name="span_masker",
    summary="Hides random spans of a padded batch of features, as SpecAugment does.",
    arguments=("x", "lengths"),
    returns="a masked copy of `x` (B, D, T)",
    smoke=shortest_length,
    traits=SpanMaskerTraits,
    template=template_beside(__file__),
)

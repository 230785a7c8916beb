"""The contract of a dataset."""

from audioref_conformance.kinds.data.dataset.driver import item_format
from audioref_conformance.kinds.data.dataset.traits import DatasetTraits
from audioref_conformance.kinds.toolkit import Kind, template_beside

KIND = Kind(
    name="dataset",
    summary="Turns audio files into training items: reads, resamples, crops, augments and computes features.",
    arguments=("paths",),
    returns=(
        "a map-style or iterable dataset over `paths`, a list of the absolute paths of audio files, which are alone in "
        "their folder"
    ),
    smoke=item_format,
    needs=("soundfile",),
    preload=("scipy.signal",),
    traits=DatasetTraits,
    template=template_beside(__file__),
)

"""The variations that a subject of the kind ``pipeline`` may declare."""

from audioref_conformance.kinds.data.file_items.fields import Field
from audioref_conformance.kinds.data.file_items.traits import FileItemTraits
from audioref_conformance.kinds.data.training_loop.traits import LoopTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class PipelineTraits(LoopTraits, FileItemTraits):
    lengths: Field | None = trait(
        "Where the rows' lengths are: in samples, frames or seconds, as shares of the longest, or as a mask.",
        default=None,
    )
    once_per_epoch: bool | None = trait(
        "Whether an epoch is meant to read each item once, or draws files at random. Left out, one process shows it.",
        default=None,
    )


PipelineTrial = Trial[PipelineTraits]

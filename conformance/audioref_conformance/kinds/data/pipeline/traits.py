"""The variations that a subject of the kind ``pipeline`` may declare."""

from typing import Literal

from audioref_conformance.kinds.data.data_path.fields import Field
from audioref_conformance.kinds.data.data_path.traits import DataPathTraits
from audioref_conformance.kinds.toolkit import Trial, trait


class PipelineTraits(DataPathTraits):
    lengths: Field | None = trait(
        "Where the rows' lengths are: in samples, frames or seconds, as shares of the longest, or as a mask.",
        default=None,
    )
    tail: Literal["pad", "drop", "exact"] = trait(
        "Where the ranks don't divide the files: items repeat, are left out, or ranks get unequal shares.",
        default="pad",
        bears_on=("disjoint", "covers", "equal_steps"),
    )
    sharded: bool = trait(
        "False if it is written for one process; `world_size` is then always 1.",
        default=True,
        bears_on=("disjoint", "equal_steps", "distinct_ranks"),
    )
    shuffles: bool = trait("False for one that reads in order.", default=True, bears_on=("reshuffles", "ordered"))
    once_per_epoch: bool | None = trait(
        "Whether an epoch is meant to read each item once, or draws files at random. Left out, one process shows it.",
        default=None,
    )
    calls_set_epoch: bool = trait(
        "Whether the training loop calls set_epoch, where there is one, before each pass.", default=True
    )
    global_seed: Literal["per_rank", "shared"] = trait(
        "How the training script has seeded the global generators when it calls the adapter.",
        default="per_rank",
        bears_on=("disjoint", "covers"),
    )
    resumes_draws: bool = trait("Whether resuming is meant to restore the crops and augmentation too.", default=False)
    batch_size: int | None = trait("The batch size, if it takes only one.", default=None, minimum=1)


PipelineTrial = Trial[PipelineTraits]

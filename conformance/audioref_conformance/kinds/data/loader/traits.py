"""The variations that a subject of the kind ``loader`` may declare."""

from typing import Literal

from audioref_conformance.kinds.data.sampling import REPEATS_MEANING
from audioref_conformance.kinds.toolkit import Traits, Trial, trait


class LoaderTraits(Traits):
    items: Literal["tensor", "wave_mel", "vocoder"] = trait(
        "What its collater takes and gives: 1-D tensors, stacked; (wave, mel) pairs, to a tuple that begins with "
        "the waves; or a crop collater's items, to a dict with `wavs`. The first two draw from the global "
        "generators, as augmentation does.",
        default="tensor",
        bears_on=("disjoint",),
    )
    tail: Literal["pad", "drop", "exact"] = trait(
        "Where the ranks don't divide the dataset: items repeat, are left out, or ranks get unequal shares.",
        default="pad",
        bears_on=("disjoint", "covers", "equal_steps", "workers_agree"),
    )
    shuffles: bool = trait("False for a loader that reads in order.", default=True, bears_on=("reshuffles", "ordered"))
    repeats: bool = trait(REPEATS_MEANING, default=False)
    calls_set_epoch: bool = trait(
        "Whether the training loop calls set_epoch, where there is one, before each pass.", default=True
    )
    global_seed: Literal["per_rank", "shared"] = trait(
        "How the training script seeds the global generators.", default="per_rank"
    )
    resumes_draws: bool = trait(
        "False if resuming restores the order but isn't meant to restore random draws.",
        default=True,
        bears_on=("resumes",),
    )
    process_group: bool = trait(
        "Whether it asks torch.distributed for its rank, and so needs two real ranks.",
        default=False,
        bears_on=("disjoint", "covers", "equal_steps", "distinct_ranks", "ranks_differ"),
    )
    batch_size: int | None = trait("The batch size, if it takes only one.", default=None)
    shard_size: int = trait(
        "The items in a shard, if ranks and workers are dealt whole shards, and tails are padded or cut by the shard.",
        default=1,
        minimum=1,
    )
    hop_size: int = trait("Samples per frame of the items that have a mel.", default=4)
    bands: int = trait("Values in a frame of their mels.", default=80)


LoaderTrial = Trial[LoaderTraits]

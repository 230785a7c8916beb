"""The traits that ``loader`` and ``pipeline`` share."""

from typing import Literal

from audioref_conformance.kinds.toolkit import trait
from audioref_conformance.traces.loop import ScriptTraits


class LoopTraits(ScriptTraits):
    tail: Literal["pad", "drop", "exact"] = trait(
        "Where the ranks don't divide the data: items repeat, are left out, or ranks get unequal shares.",
        default="pad",
        bears_on=("disjoint", "covers", "equal_steps"),
    )
    shuffles: bool = trait("False for one that reads in order.", default=True, bears_on=("reshuffles", "ordered"))
    sharded: bool = trait("False if it is written for one process; `world_size` is then always 1.", default=True)
    batch_size: int | None = trait("The batch size, if it takes only one.", default=None, minimum=1)
    num_workers: int | None = trait(
        "The workers that each rank trains with, of which at most 4 are started. Left out, it runs with and without.",
        default=None,
        minimum=0,
    )
    shard_size: int = trait(
        "The items in a shard, if ranks and workers are dealt whole shards, and tails are padded or cut by the shard.",
        default=1,
        minimum=1,
    )
    resumes_draws: bool = trait(
        "Whether resuming is meant to restore the random draws, such as crops, as well as the order.", default=False
    )

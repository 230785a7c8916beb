"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import BucketBatchSampler  # Import your own batch sampler instead.


# budget says what the second argument limits: "padded" frames, "summed" frames, or "items".
# `audioref explain batch_sampler` lists the other traits, such as the lengths that it keeps.
@ac.batch_sampler(tail="pad", budget="padded")
def my_batch_sampler(lengths: list[int], budget: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    # Return an iterable of lists of indices. set_epoch, state_dict and load_state_dict are checked if it has them.
    # If it resumes from a count, add the parameters `epoch=0, offset=0`: set that epoch, and skip `offset` batches.
    return BucketBatchSampler(lengths, budget, world_size, rank, shuffle=shuffle, seed=seed)

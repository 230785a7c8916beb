"""Check it with: audioref check THIS_FILE.py"""

from typing import Any

import audioref_conformance as ac
from audioref import ShardedSampler  # Import your own sampler instead.


# tail is what happens where the ranks don't divide the dataset: "pad", "drop", "exact" or "endless".
# repeats=True: it draws with replacement. `audioref explain sampler` lists the other traits.
@ac.sampler(tail="pad")
def my_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    # Return an iterable of indices. len, set_epoch, state_dict and load_state_dict are checked if it has them.
    # If it resumes from a count, add the parameters `epoch=0, offset=0`: set that epoch, and skip `offset` indices.
    return ShardedSampler(range(size), world_size, rank, shuffle=shuffle, seed=seed)

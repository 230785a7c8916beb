"""Checks the function that builds your DataLoader. Run: audioref check THIS_FILE"""

from typing import Any

import audioref
import audioref_conformance as ac


# Traits describe your loader and your training script; `audioref explain loader` lists them all.
#   items:           what your collater expects: "tensor", "wave_mel" or "vocoder"
#   tail:            "pad", "drop" or "exact", where the ranks don't divide the dataset
#   shuffles:        False if it reads in order, as for validation
#   calls_set_epoch: whether your training loop calls set_epoch before each epoch
#   global_seed:     "shared" if every rank calls torch.manual_seed with the same number, else "per_rank"
@ac.loader(items="wave_mel", tail="drop", calls_set_epoch=False, global_seed="shared")
def my_loader(dataset: Any, rank: int, world_size: int, batch_size: int, num_workers: int) -> Any:
    # Build your loader over this dataset. If your code makes its own, replace that with unittest.mock.patch.
    return audioref.build_dataloader(dataset, rank, world_size, batch_size, num_workers)

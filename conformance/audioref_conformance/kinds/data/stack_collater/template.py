"""Checks a collater that stacks clips and skips unreadable ones. Run: audioref check THIS_FILE"""

from typing import Any

import audioref
import audioref_conformance as ac


# Declare refills=True if your collater repeats items to keep the batch full.
@ac.stack_collater(refills=False)
def my_collater(items: list[Any]) -> Any:
    # Each item is (clip, id), or None. Return (clips, ids), or None when no item is left.
    return audioref.collate_skip_none(items)  # Your collater goes here.

"""Correct stack collaters that are written unlike the reference."""

import random
from typing import Any

import numpy as np
from torch.utils.data import default_collate

import audioref_conformance as ac


@ac.stack_collater()
def numpy_and_lists(items: list[Any]) -> Any:
    kept = list(filter(None, items))
    print(len(items) - len(kept), "skipped")
    return np.array([clip.cpu().numpy()[None] for clip, _ in kept]), [id_ for _, id_ in kept]


@ac.stack_collater(refills=True)
def refills_with_random_repeats(items: list[Any]) -> Any:
    kept = [item for item in items if item is not None]
    return default_collate([item or random.choice(kept) for item in items]) if kept else {}

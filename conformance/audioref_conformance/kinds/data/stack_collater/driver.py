"""Items that say which they are, and the subject's batch of them."""

import torch
from torch import Tensor

from audioref_conformance.kinds.data.stack_collater.traits import StackCollaterTrial
from audioref_conformance.kinds.toolkit import AdapterError, as_tensor, brief, expect

_SAMPLES = 8


def clip_of(index: int) -> Tensor:
    """Item 0 is silent and has id 0, so that a test of truth takes it for a missing one."""
    return index * (100 + torch.arange(_SAMPLES, dtype=torch.float32))


def make_items(trial: StackCollaterTrial, readable: list[bool]) -> list[tuple[Tensor, int] | None]:
    return [(clip_of(index).to(trial.device), index) if ok else None for index, ok in enumerate(readable)]


def stacked(trial: StackCollaterTrial, readable: list[bool]) -> tuple[Tensor, list[int]]:
    """The subject's clips (B, n) and ids, for items of which at least one is readable."""
    returned = trial.call(make_items(trial, readable))
    expect(returned is not None, f"the batch is None, though it had {sum(readable)} readable item(s)")
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise AdapterError(f"the adapter must return (clips, ids), got {brief(returned)}")
    clips, ids = as_tensor(returned[0], "the clips"), as_tensor(returned[1], "the ids").flatten().tolist()
    clips = clips[:, 0] if clips.ndim == 3 and clips.shape[1] == 1 else clips
    expect(clips.shape == (len(ids), _SAMPLES), f"{len(ids)} ids came with clips of shape {tuple(clips.shape)}")
    expect(all(id_ in range(len(readable)) for id_ in ids), f"the ids are {brief(ids)}, which not all items have")
    return clips, [int(id_) for id_ in ids]

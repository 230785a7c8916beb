"""Broken stack collaters."""

from typing import Any

import torch
from torch.utils.data import default_collate

from audioref_conformance.kinds.data.stack_collater.contract import KIND


def _stack(items: list[Any]) -> Any:
    return default_collate(items) if items else None


def _readable(items: list[Any]) -> list[Any]:
    return [item for item in items if item is not None]


@KIND.fault("drops_none")
def removes_while_iterating(items: list[Any]) -> Any:
    """Deletes from the list that it walks, and so misses the second of two Nones."""
    if not any(items):
        return None
    for index, item in enumerate(items):
        if item is None:
            del items[index]
    return _stack(items)


@KIND.fault("drops_none")
def drops_silent_clips(items: list[Any]) -> Any:
    """Takes a silent clip for a missing one."""
    return _stack([item for item in _readable(items) if item[0].any()])


@KIND.fault("drops_none", "all_none")
def fills_with_blank_rows(items: list[Any]) -> Any:
    """Puts a blank clip with id 0 in place of each None."""
    blank = torch.zeros_like(_readable(items)[0][0]) if _readable(items) else torch.zeros(1)
    return _stack([(blank, 0) if item is None else item for item in items])


@KIND.fault("keeps_order")
def fills_gaps_from_the_end(items: list[Any]) -> Any:
    """Moves the last item into each gap."""
    for index in reversed(range(len(items))):
        if items[index] is None:
            items[index] = items[-1]
            items.pop()
    return _stack(items)


@KIND.fault("keeps_order")
def sorts_clips_without_their_ids(items: list[Any]) -> Any:
    """Sorts the clips but not their ids."""
    batch = _stack(_readable(items))
    return batch and (batch[0][batch[0].abs().amax(1).argsort(descending=True)], batch[1])


@KIND.fault("all_none")
def stacks_an_empty_list(items: list[Any]) -> Any:
    """Calls `default_collate` on an empty list."""
    return default_collate(_readable(items))

"""Stacking for datasets that give None in place of an item that they can't read."""

from collections.abc import Iterable
from typing import Any

from torch.utils.data import default_collate


def collate_skip_none(batch: Iterable[Any]) -> Any:
    """Drop the None items and stack the rest, in order, as ``default_collate`` does. With none left, give None."""
    items = [item for item in batch if item is not None]
    return default_collate(items) if items else None

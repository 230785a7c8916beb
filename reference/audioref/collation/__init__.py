"""Collaters: lists of items in, batches out."""

from audioref.collation.cropping import CropCollater
from audioref.collation.padding import collate_1d, collate_2d
from audioref.collation.stacking import collate_skip_none
from audioref.collation.wave_mel import collate

__all__ = ["CropCollater", "collate", "collate_1d", "collate_2d", "collate_skip_none"]

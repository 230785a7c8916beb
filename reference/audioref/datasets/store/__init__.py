"""Stores of pickled items with an index of byte offsets, as NATSpeech and GeneFace write them."""

from audioref.datasets.store.builder import IndexedDatasetBuilder
from audioref.datasets.store.reader import IndexedDataset

__all__ = ["IndexedDataset", "IndexedDatasetBuilder"]

"""Datasets: the user's own, built over real files."""

from audioref_conformance.kinds.data.dataset import faults, reference, requirements
from audioref_conformance.kinds.data.dataset.contract import KIND as dataset

__all__ = ["dataset", "faults", "reference", "requirements"]

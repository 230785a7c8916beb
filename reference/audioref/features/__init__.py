"""Log-mel features, and their normalisation."""

from audioref.features.log_mel import LogMel
from audioref.features.standardizing import standardize

__all__ = ["LogMel", "standardize"]

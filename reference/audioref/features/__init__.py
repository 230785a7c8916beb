"""Log-mel features."""

from audioref.features.log_mel import LogMel

__all__ = ["LogMel"]

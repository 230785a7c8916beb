"""What a log-mel front end must do."""

from audioref_conformance.kinds.signal.log_mel.requirements import recordings, signals

__all__ = ["recordings", "signals"]

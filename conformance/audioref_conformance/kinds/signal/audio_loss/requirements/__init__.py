"""What a loss must do."""

from audioref_conformance.kinds.signal.audio_loss.requirements import finiteness, padding, terms, values

__all__ = ["finiteness", "padding", "terms", "values"]

"""Kinds that transform or compare waves and spectrograms."""

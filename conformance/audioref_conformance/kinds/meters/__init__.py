"""Kinds that average values for the log."""

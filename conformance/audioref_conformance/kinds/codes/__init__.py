"""Kinds that turn vectors into discrete codes."""

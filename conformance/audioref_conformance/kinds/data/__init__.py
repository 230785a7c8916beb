"""Kinds that read, order and batch the training data."""

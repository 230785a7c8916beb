"""Stores of preprocessed items, read by position."""

"""Kinds for layers, and for the wrappers around a model."""

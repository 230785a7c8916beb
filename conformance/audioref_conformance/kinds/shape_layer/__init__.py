"""Layers that flatten, reshape or crop."""

"""Stacks of quantisers, each coding what the earlier ones left."""

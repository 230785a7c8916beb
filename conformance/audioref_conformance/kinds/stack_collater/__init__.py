"""Collaters that stack items of one shape and leave out those that could not be read."""

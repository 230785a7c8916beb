"""Wrappers that split a batch over the devices of one process."""

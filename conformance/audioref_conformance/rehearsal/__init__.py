"""Runs a user's own training command, and records what it does. The kind ``run`` judges the recording.

``guard`` and ``recorder`` run inside the command's processes. The other modules start and watch it from outside.
"""

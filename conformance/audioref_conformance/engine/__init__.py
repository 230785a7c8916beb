"""Loads targets and runs requirements against them in other processes. It knows no kind by name."""

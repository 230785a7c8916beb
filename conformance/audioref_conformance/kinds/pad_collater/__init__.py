"""Collaters that pad sequences of different lengths into one batch."""

"""Samplers that shard a dataset over ranks and resume exactly."""

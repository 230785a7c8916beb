"""Loaders: a dataset sharded over ranks, shuffled, batched by workers, and resumed."""

"""How a loader tells a collater which batch it is making, through any wrapper that lies between them."""

from contextvars import ContextVar

# Set by the loader while it makes a batch, from its seed, the epoch, the rank and the batch's position.
batch_seed: ContextVar[int | None] = ContextVar("audioref_batch_seed", default=None)

"""What all events share."""

import time
from dataclasses import dataclass, field

Digests = dict[str, int]


def size_of(digest: int) -> int:
    """The number of values that a tensor's digest was taken from."""
    return digest >> 32


@dataclass
class Event:
    time: float = field(default_factory=time.time, kw_only=True)
    update: int = field(default=0, kw_only=True)

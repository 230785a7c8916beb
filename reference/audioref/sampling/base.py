"""What the samplers share: their rank, their epoch, and resuming part-way through it."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any, TypeVar

from torch.utils.data import Sampler

from audioref import _distributed
from audioref._arguments import check_int
from audioref._state import check_settings, check_state

T = TypeVar("T")

STATE_VERSION = 1


def dataset_size(dataset: Sized) -> int:
    if not isinstance(dataset, Sized):
        raise TypeError(f"dataset must have a length, got {dataset!r}")
    if len(dataset) == 0:
        raise ValueError("dataset must hold at least one item, got 0")
    return len(dataset)


def even_out(items: list[T], world_size: int, tail: str) -> list[T]:
    """``items`` cut (``drop``) or repeated from the start (``pad``) to a multiple of ``world_size``."""
    if tail == "drop":
        return items[: len(items) - len(items) % world_size]
    if tail == "pad":
        return items + [items[i % len(items)] for i in range(-len(items) % world_size)]
    return items


class ResumableSampler(Sampler[T]):
    """One rank's share of an order that follows from the seed and the epoch."""

    def __init__(self, num_replicas: int | None, rank: int | None, shuffle: bool, seed: int) -> None:
        num_replicas = _distributed.world_size() if num_replicas is None else num_replicas
        self.num_replicas = check_int("num_replicas", num_replicas, minimum=1)
        self.rank = check_int("rank", _distributed.rank() if rank is None else rank, minimum=0)
        if self.rank >= self.num_replicas:
            raise ValueError(f"rank must be below num_replicas={self.num_replicas}, got {self.rank}")
        self.shuffle = bool(shuffle)
        self.seed = _check_seed(seed)
        self.epoch = 0
        self._position = 0
        self._resuming = False

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next iteration. Setting the epoch that was just loaded keeps the position in it."""
        epoch = check_int("epoch", epoch, minimum=0)
        if not (self._resuming and epoch == self.epoch):
            self.epoch, self._resuming = epoch, False
            self._rewind()

    def __iter__(self) -> Iterator[T]:
        if not self._resuming:
            self._rewind()
        self._resuming = False
        return self._counted(self._items_from(self._position), self._position)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last item yielded, as JSON-safe data. Any rank can load any rank's state."""
        place = {"seed": self.seed, "epoch": self.epoch, "position": self._position}
        return {"version": STATE_VERSION, "settings": self._settings(), **place}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from ``state``. Later ones start afresh."""
        seed, epoch, position = self._checked_place(state)
        # StatefulDataLoader loads its state late, after the training loop has set the next epoch.
        if self.epoch == epoch + 1 and self._position == 0 and self._is_complete(seed, epoch, position):
            self.seed = seed
        else:
            self.seed, self.epoch, self._position, self._resuming = seed, epoch, position, True

    def _checked_place(self, state: Mapping[str, Any]) -> tuple[int, int, int]:
        check_state(state, STATE_VERSION, self.state_dict())
        check_settings(state["settings"], self._settings(), "sampler")
        epoch, position = (check_int(f"state[{key!r}]", state[key], minimum=0) for key in ("epoch", "position"))
        return _check_seed(state["seed"]), epoch, position

    def _counted(self, items: Iterator[T], start: int) -> Iterator[T]:
        for position, item in enumerate(items, start + 1):
            self._position = position
            yield item

    def _rewind(self) -> None:
        self._position = 0

    def _settings(self) -> dict[str, Any]:
        """What must be equal for a saved position to mean the same thing."""
        return {"num_replicas": self.num_replicas, "shuffle": self.shuffle}

    def _items_from(self, position: int) -> Iterator[T]:
        raise NotImplementedError

    def _is_complete(self, seed: int, epoch: int, position: int) -> bool:
        """Whether nothing of that epoch is left after ``position``."""
        raise NotImplementedError


def _check_seed(seed: object) -> int:
    return check_int("seed", seed, minimum=-(2**63), maximum=2**64 - 1)

"""What the samplers share: their rank, their epoch, and resuming part-way through it."""

import copy
from collections.abc import Iterator, Mapping, Sized
from typing import Any, TypeVar

from torch.utils.data import Sampler

from audioref import _distributed
from audioref._arguments import check_int
from audioref._state import check_saved_int, check_settings, check_state
from audioref.sampling.trainers import DistributedIfSharded, accelerate_processes

T = TypeVar("T")

STATE_VERSION = 1
_SEED_RANGE = (-(2**63), 2**64 - 1)
_ADVICE_FOR_ACCELERATE = (
    "Accelerate shards in its place: resume with accelerator.skip_first_batches(), "
    "or use build_dataloader and leave it out of accelerator.prepare()"
)


def dataset_size(dataset: Sized) -> int:
    if not isinstance(dataset, Sized):
        raise TypeError(f"dataset must have a length, got {dataset!r}")
    if len(dataset) == 0:
        raise ValueError("dataset must hold at least one item, got 0")
    return len(dataset)


class ResumableSampler(DistributedIfSharded, Sampler[T]):
    """One rank's share of an order that follows from the seed and the epoch."""

    # For a loader: how often an epoch has been chosen, and whether Accelerate read the last one in its place.
    _times_set = 0
    _read_by_accelerate = False

    def __init__(self, num_replicas: int | None, rank: int | None, shuffle: bool, seed: int) -> None:
        num_replicas = _distributed.world_size() if num_replicas is None else num_replicas
        self.num_replicas = check_int("num_replicas", num_replicas, minimum=1)
        self.rank = check_int("rank", _distributed.rank() if rank is None else rank, minimum=0)
        if self.rank >= self.num_replicas:
            raise ValueError(f"rank must be below num_replicas={self.num_replicas}, got {self.rank}")
        self.shuffle = bool(shuffle)
        self.seed = check_int("seed", seed, *_SEED_RANGE)
        self.epoch = 0
        self._position = 0
        self._resuming = False

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next iteration. Setting the epoch that was just loaded keeps the position in it."""
        epoch = check_int("epoch", epoch, minimum=0)
        self._times_set += 1
        if not (self._resuming and epoch == self.epoch):
            self.epoch, self._resuming = epoch, False
            self._rewind()

    def __len__(self) -> int:
        sampler = self._for_reader()
        length = sampler._length_of(self.seed, self.epoch, sampler.rank)
        if length is None:
            raise TypeError("an endless sampler has no length; give it passes= to make it finite")
        return length

    def __iter__(self) -> Iterator[T]:
        self._read_by_accelerate = accelerate_processes() is not None
        if (sampler := self._for_reader()) is not self:
            if self._resuming and self._position:
                raise ValueError(f"this sampler can't resume from a loaded position. {_ADVICE_FOR_ACCELERATE}")
            return iter(sampler)
        if not self._resuming:
            self._rewind()
        return self._counted(self._items_from(self._position), self._position)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last item yielded, as JSON-safe data. Any rank can load any rank's state."""
        if self._read_by_accelerate and self.num_replicas > 1:
            raise ValueError(f"this sampler has no position to save. {_ADVICE_FOR_ACCELERATE}")
        place = {"seed": self.seed, "epoch": self.epoch, "position": self._position}
        return {"version": STATE_VERSION, "settings": self._settings(), **place}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from ``state``. Later ones start afresh."""
        seed, epoch, position = self._checked_place(state)
        self._read_by_accelerate = False
        # StatefulDataLoader loads its state late, after the training loop has set the next epoch.
        length = self._length_of(seed, epoch, self.rank)
        if self.epoch == epoch + 1 and self._position == 0 and length is not None and position >= length:
            self.seed = seed
        else:
            self.seed, self.epoch, self._position, self._resuming = seed, epoch, position, True

    def _for_reader(self) -> "ResumableSampler[T]":
        """This sampler, or one for a single rank if Accelerate is asking, which shards whatever it gets."""
        processes = accelerate_processes() if self.num_replicas > 1 else None
        if processes is None or processes == 1:
            return self
        if processes != self.num_replicas:
            raise ValueError(
                f"Accelerate would shard over {processes} processes what is already one share of {self.num_replicas}; "
                "give num_replicas=1, rank=0 (world_size=1 for a loader), or leave it out of accelerator.prepare()"
            )
        whole = copy.copy(self)
        whole.num_replicas, whole.rank = 1, 0
        return whole

    def _checked_place(self, state: Mapping[str, Any], *more_keys: str) -> tuple[int, int, int]:
        check_state(state, STATE_VERSION, ("settings", "seed", "epoch", "position", *more_keys))
        check_settings(state["settings"], self._settings(), "sampler")
        seed = check_saved_int("state['seed']", state["seed"], *_SEED_RANGE)
        epoch = check_saved_int("state['epoch']", state["epoch"])
        # The state may be any rank's, and no rank has more items than the first.
        longest = self._length_of(seed, epoch, rank=0)
        return seed, epoch, check_saved_int("state['position']", state["position"], maximum=longest)

    def _counted(self, items: Iterator[T], start: int) -> Iterator[T]:
        # A loaded position is spent only when reading begins: a DataLoader with workers discards its first iterator.
        self._resuming = False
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

    def _length_of(self, seed: int, epoch: int, rank: int) -> int | None:
        """How many items that rank has in that epoch, or None if they never end."""
        raise NotImplementedError

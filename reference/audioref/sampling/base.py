"""What the samplers share: their rank, their epoch, and resuming part-way through it."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any, TypeVar

from torch.utils.data import DistributedSampler

from audioref._arguments import check_int
from audioref._seeding import lap_seed
from audioref._state import check_fields, check_saved_int, check_settings, check_state
from audioref.sampling import trainers
from audioref.sampling.ranks import WHOLE, Ranks, Share

T = TypeVar("T")

STATE_VERSION = 1
_SEED_RANGE = (-(2**63), 2**64 - 1)


def dataset_size(dataset: Sized) -> int:
    if not isinstance(dataset, Sized):
        raise TypeError(f"dataset must have a length, got {dataset!r}")
    if len(dataset) == 0:
        raise ValueError("dataset must hold at least one item, got 0")
    return len(dataset)


class ResumableSampler(DistributedSampler[T]):
    """One rank's share of an order that follows from the seed and the epoch.

    The rank, the epoch and the position are read when the first item is asked for: by then the process group has
    started, and a trainer has set its epoch. Trainers know a ``DistributedSampler`` to be sharded already.
    """

    def __init__(self, num_replicas: int | None, rank: int | None, shuffle: bool, seed: int) -> None:
        self._ranks = Ranks(num_replicas, rank)
        self.shuffle = bool(shuffle)
        self.seed = check_int("seed", seed, *_SEED_RANGE)
        self.epoch = 0
        self._position = 0
        # The world size under which a position was loaded, until reading goes on from it.
        self._loaded_among: int | None = None
        self._sharded_by_accelerate = False
        self._schedule_guard = trainers.ScheduleGuard()
        # For a loader: its further passes within the epoch, who chose the epoch, and how often one has been chosen.
        self._lap = 0
        self._driver = trainers.Driver()
        self._times_set = 0

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self._ranks.share().world_size

    @property
    def rank(self) -> int:  # type: ignore[override]
        return self._ranks.share().rank

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next iteration. Setting the epoch that was just loaded keeps the position in it."""
        epoch, driver = check_int("epoch", epoch, minimum=0), trainers.driver()
        if self._resuming and epoch < self.epoch and driver.instead_of_counting:
            raise ValueError(
                f"a state of epoch {self.epoch} was loaded, but the trainer counts from {epoch} again. "
                f"{driver.instead_of_counting}"
            )
        self._driver = driver
        if self._resuming and epoch == self.epoch:
            self._times_set += 1
        else:
            self._move_to(epoch)

    def __len__(self) -> int:
        share = self._readers_share()
        length = self._length_of(self.seed, self.epoch, share)
        if length is None:
            raise TypeError("an endless sampler has no length; give it passes= to make it finite")
        if share.world_size > 1:
            self._schedule_guard.length_was_read()
        return length

    def __iter__(self) -> Iterator[T]:
        if not self._resuming:
            self._rewind()
        return self._read()

    def state_dict(self) -> dict[str, Any]:
        """The place after the last item yielded, as JSON-safe data. Any rank can load any rank's state."""
        if self._sharded_by_accelerate:
            raise ValueError(f"this sampler has no position to save. {trainers.INSTEAD_OF_PREPARE}")
        place = {"seed": self.seed, "epoch": self.epoch, "position": self._position}
        return {"version": STATE_VERSION, "settings": self._settings(), **place}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from ``state``. Later ones start afresh."""
        seed, epoch, position = self._checked_place(state)
        self.seed, self._sharded_by_accelerate = seed, False
        if self._has_moved_on_from(epoch, position):
            self._move_to(self.epoch)
        else:
            self._resume_at(epoch, position)

    @property
    def _resuming(self) -> bool:
        return self._loaded_among is not None

    def _move_to(self, epoch: int, lap: int = 0) -> None:
        self.epoch, self._lap, self._loaded_among = epoch, lap, None
        self._times_set += 1
        self._rewind()

    def _resume_at(self, epoch: int, position: int = 0, lap: int = 0) -> None:
        self._move_to(epoch, lap)
        self._position, self._loaded_among = position, self.num_replicas

    def _has_moved_on_from(self, epoch: int, position: int) -> bool:
        """Whether the loop has chosen a later epoch than a state's, and that choice stands."""
        if self.epoch <= epoch or self._position:
            return False
        if trainers.driver().loads_late:
            return True
        length = self._length_of(self.seed, epoch, self._ranks.share())
        return self.epoch == epoch + 1 and length is not None and position >= length

    def _read(self) -> Iterator[T]:
        self._schedule_guard.reading_begins(self._ranks.size_name)
        # Behind ``skip_first_batches``, the epoch that a prepared loader is given doesn't reach its sampler.
        if (prepared := trainers.prepared_loader()) and prepared.epoch > self.epoch:
            self._move_to(prepared.epoch)
        share = self._readers_share()
        self._sharded_by_accelerate = share != self._ranks.share()
        if not self._resuming:
            self._rewind()
        elif self._sharded_by_accelerate and self._position:
            raise ValueError(f"this sampler can't resume from a loaded position. {trainers.INSTEAD_OF_PREPARE}")
        else:
            self._ranks.check_saved(self._loaded_among)
        # A loaded position is spent only now: a DataLoader with workers discards its first iterator.
        self._loaded_among, start = None, self._position
        items = self._items_from(lap_seed(self.seed, self._lap), share, start)
        for position, item in enumerate(items, start + 1):
            self._position = position
            yield item

    def _readers_share(self) -> Share:
        """This rank's share, or everything for a prepared loader, which shards whatever it gets."""
        share = self._ranks.share()
        prepared = trainers.prepared_loader() if share.world_size > 1 else None
        if prepared is None:
            return share
        if self._ranks.follows_group or prepared.processes == share.world_size:
            return WHOLE
        if prepared.processes == 1:
            return share
        raise ValueError(
            f"Accelerate would shard over {prepared.processes} processes what is already one share of "
            f"{share.world_size}; give {self._ranks.size_name}=1, or leave it out of accelerator.prepare()"
        )

    def _checked_place(self, state: Mapping[str, Any], *more_keys: str) -> tuple[int, int, int]:
        check_state(state, STATE_VERSION, ("settings", "seed", "epoch", "position", *more_keys))
        self._ranks.check_saved(check_fields("state['settings']", state["settings"]).get("num_replicas"))
        check_settings(state["settings"], self._settings(), "sampler")
        seed = check_saved_int("state['seed']", state["seed"], *_SEED_RANGE)
        epoch = check_saved_int("state['epoch']", state["epoch"])
        # The state may be any rank's, and no rank has more items than the first.
        longest = self._length_of(seed, epoch, Share(self.num_replicas, rank=0))
        return seed, epoch, check_saved_int("state['position']", state["position"], maximum=longest)

    def _rewind(self) -> None:
        self._position = 0

    def _settings(self) -> dict[str, Any]:
        """What must be equal for a saved position to mean the same thing."""
        return {"num_replicas": self.num_replicas, "shuffle": self.shuffle}

    def _items_from(self, seed: int, share: Share, position: int) -> Iterator[T]:
        raise NotImplementedError

    def _length_of(self, seed: int, epoch: int, share: Share) -> int | None:
        """How many items that share has in that epoch, or None if they never end."""
        raise NotImplementedError

"""The loader that ``build_dataloader`` returns."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from torch.utils.data import DataLoader

from audioref import _distributed
from audioref._seeding import derive_seed, seeded_generator
from audioref._state import check_saved_int, check_settings, check_state
from audioref.loading.seeded import BatchOrder, SeededBatches
from audioref.sampling.base import ResumableSampler
from audioref.sampling.bucket import BucketBatchSampler, TrainersHandle

STATE_VERSION = 1
DEFAULT_SEED = 114514


@dataclass
class _Pass:
    """A pass that is under way, or loaded and not yet begun.

    Attributes:
        times_set: The sampler's count of ``set_epoch`` calls when the pass began. None until it begins.
        was_read: Whether a batch has been asked for.
    """

    epoch: int
    consumed: int
    total: int
    times_set: int | None = None
    was_read: bool = False


class ResumableLoader(DataLoader[Any]):
    """A ``DataLoader`` that moves to the next epoch by itself and resumes exactly. Make one with ``build_dataloader``.

    It plans numbered orders. For workers or pinned memory, a plain DataLoader inside it turns them into batches.
    """

    _lacks_rank = False

    def __init__(self, dataset: Any, *, seed: int = DEFAULT_SEED, **options: Any) -> None:
        super().__init__(dataset, **options)
        if self._shards is None:
            raise ValueError(
                f"the sampler of this loader can't be replaced, here by a {type(self.sampler).__name__}. Under "
                "Lightning, call build_dataloader(..., rank=trainer.global_rank, world_size=trainer.world_size) in "
                "the *_dataloader hook, and for overfit_batches use limit_train_batches with shuffle=False"
            )
        self.seed = seed
        self._pass: _Pass | None = None
        self._maker: DataLoader[Any] | None = None

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or between passes the one that comes next."""
        return self._place().epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. It is optional. Setting the epoch just loaded keeps the place in it."""
        self._shards.set_epoch(epoch)

    def __len__(self) -> int:
        """The batches in the whole of this epoch, also after resuming part-way through it."""
        return self._place().total

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._warn_if_rank_is_needed()
        return _Batches(self, *self._begin())

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed out, as JSON-safe data. Any rank can load any rank's state."""
        if self._shards._read_by_accelerate:
            raise ValueError(
                "this loader has no position to save, since accelerator.prepare() made another in its place. Leave it "
                "out of prepare(), and pass it to accelerator.register_for_checkpointing()"
            )
        place = self._place()
        state = {"version": STATE_VERSION, "settings": self._settings(), "epoch": place.epoch}
        grouping = self._shards._grouping() if isinstance(self._shards, BucketBatchSampler) else {}
        return {**state, "consumed": place.consumed, **grouping}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from ``state``. The number of workers may differ; the batches may not."""
        check_state(state, STATE_VERSION, ("settings", "epoch", "consumed"))
        check_settings(state["settings"], self._settings(), "loader")
        epoch = check_saved_int("state['epoch']", state["epoch"])
        shards = self._shards
        if isinstance(shards, BucketBatchSampler):
            as_saved = shards._grouped_as(state)
            total = as_saved._length_of(shards.seed, epoch, shards.rank)
        else:
            total = len(self._index_sampler)
        consumed = check_saved_int("state['consumed']", state["consumed"], maximum=total)
        if isinstance(shards, BucketBatchSampler):
            shards._keeps_length = as_saved._keeps_length
        shards.set_epoch(epoch)
        self._pass = _Pass(epoch, consumed, total)

    def __getstate__(self) -> dict[str, Any]:
        """Persistent workers stay behind."""
        return {**vars(self), "_maker": None}

    @property
    def _shards(self) -> Any:
        """Our sampler. It holds the epoch, so that the usual ``loader.sampler.set_epoch(epoch)`` is obeyed."""
        sampler = getattr(self.batch_sampler, "sampler", self.sampler)
        if isinstance(sampler, TrainersHandle):
            return sampler.owner
        return sampler if isinstance(sampler, ResumableSampler) else None

    def _warn_if_rank_is_needed(self) -> None:
        if self._lacks_rank and _distributed.world_size() > 1:
            self._lacks_rank = False
            warnings.warn(
                f"build_dataloader was given no rank in a process group of {_distributed.world_size()}, so every "
                "process gets the same batches. Pass rank= and world_size=; rank=0, world_size=1 reads everything",
                stacklevel=3,
            )

    def _place(self) -> _Pass:
        """The pass that is under way, or else the one that comes next."""
        shards, current = self._shards, self._pass
        if current is not None and current.epoch == shards.epoch:
            if current.times_set == shards._times_set:
                return current
            if not current.was_read:  # its own epoch was set again, or it hasn't begun
                return replace(current, times_set=None)
        return _Pass(shards.epoch, 0, len(self._index_sampler))

    def _begin(self) -> tuple[_Pass, Iterator[tuple[int, Any]]]:
        """Start the next pass. Its iterator gives each batch with its position."""
        place = self._place()
        epoch, start = (place.epoch, place.consumed) if place.times_set is None else (place.epoch + 1, 0)
        self._shards.set_epoch(epoch)
        batches = list(self._index_sampler)
        stream = (self.seed, epoch, self._shards.rank)
        orders = [BatchOrder(at, derive_seed(*stream, at), batches[at]) for at in range(start, len(batches))]
        if self.num_workers or self.pin_memory:
            made = self._made_by_torch(orders, stream)
        else:
            made = map(SeededBatches(self.dataset, self.collate_fn).__getitem__, orders)
        self._pass = _Pass(epoch, start, len(batches), self._shards._times_set)
        return self._pass, made

    def _made_by_torch(self, orders: list[BatchOrder], stream: tuple[int, ...]) -> Iterator[tuple[int, Any]]:
        if self._maker is None or not _has_all_its_workers(self._maker):
            self._maker = self._new_maker()
        # A DataLoader's sampler can't be replaced, so the list that serves as one is refilled.
        cast(list[BatchOrder], self._maker.sampler)[:] = orders
        # With a generator of its own, starting a pass draws nothing from the global one.
        self._maker.generator = seeded_generator(*stream)
        return iter(self._maker)

    def _finish(self, place: _Pass) -> None:
        if place is self._pass and place.epoch == self._shards.epoch:
            self._pass = None
            self._shards.set_epoch(place.epoch + 1)

    def _settings(self) -> dict[str, Any]:
        own = {"seed": self.seed, "batch_size": self.batch_size, "drop_last": self.drop_last}
        return {**own, "sampler_seed": self._shards.seed, **self._shards._settings()}

    def _new_maker(self) -> DataLoader[Any]:
        return DataLoader(
            SeededBatches(self.dataset, self.collate_fn),
            batch_size=None,
            sampler=[],
            collate_fn=_unchanged,
            num_workers=self.num_workers,
            prefetch_factor=self.prefetch_factor,
            persistent_workers=self.persistent_workers,
            multiprocessing_context=self.multiprocessing_context,
            worker_init_fn=self.worker_init_fn,
            pin_memory=self.pin_memory,
            timeout=self.timeout,
        )


class _Batches(Iterator[Any]):
    """Counts a batch when the caller gets it: not when a worker makes it, nor when making it fails."""

    def __init__(self, loader: ResumableLoader, place: _Pass, made: Iterator[Any]) -> None:
        self._loader, self._place, self._made = loader, place, made

    def __len__(self) -> int:
        return self._place.total

    def __next__(self) -> Any:
        if not self._place.was_read:
            self._follow_set_epoch()
            self._place.was_read = True
        try:
            position, batch = next(self._made)
        except StopIteration:
            self._loader._finish(self._place)
            raise
        except RuntimeError:
            self._loader._maker = None  # a worker may be stuck, so the next pass starts new ones
            raise
        self._place.consumed = position + 1
        return batch

    def _follow_set_epoch(self) -> None:
        """Lightning makes its first iterator before it sets the epoch."""
        loader, shards = self._loader, self._loader._shards
        if self._place is loader._pass:
            if self._place.epoch != shards.epoch:
                self._place, self._made = loader._begin()
            self._place.times_set = shards._times_set


def _has_all_its_workers(maker: DataLoader[Any]) -> bool:
    """Whether persistent workers are there to be used again. Torch never replaces one that has died."""
    workers = getattr(maker._iterator, "_workers", [])
    return bool(workers) and all(worker.is_alive() for worker in workers)


def _unchanged(made: Any) -> Any:
    return made

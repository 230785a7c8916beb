"""The loader that ``build_dataloader`` returns."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from torch.utils.data import DataLoader

from audioref._seeding import derive_seed, lap_seed, seeded_generator
from audioref._state import check_fields, check_saved_int, check_settings, check_state
from audioref.loading import rebuilt
from audioref.loading.seeded import BatchOrder, SeededBatches, unchanged
from audioref.sampling import trainers
from audioref.sampling.bucket import BucketBatchSampler, sampler_behind
from audioref.sampling.ranks import Share

STATE_VERSION = 1
DEFAULT_SEED = 114514


@dataclass
class _Pass:
    """A place in the run: a pass that is under way, or the one that comes next.

    Attributes:
        lap: How many passes came before it in the same epoch. Only a trainer that cycles a short loader makes any.
        times_set: The sampler's count of ``set_epoch`` calls when the pass began. None until it begins.
        was_loaded: Whether it comes from a saved state.
        was_read: Whether a batch has been asked for.
    """

    epoch: int
    lap: int = 0
    consumed: int = 0
    times_set: int | None = None
    was_loaded: bool = False
    was_read: bool = False

    def outlasts_setting(self, epoch: int) -> bool:
        """Whether ``set_epoch(epoch)`` means this very place."""
        return epoch == self.epoch and not self.was_read and (self.was_loaded or self.lap == 0)


class ResumableLoader(DataLoader[Any]):
    """A ``DataLoader`` that moves to the next epoch by itself and resumes exactly. Make one with ``build_dataloader``.

    It plans numbered orders. For workers or pinned memory, a plain DataLoader inside it turns them into batches.
    """

    def __init__(self, dataset: Any, *, seed: int = DEFAULT_SEED, **options: Any) -> None:
        if trainers.is_for_lightning_predict(options.get("batch_sampler")):
            options["batch_sampler"] = rebuilt.with_every_item_once(options["batch_sampler"])
        super().__init__(dataset, **options)
        # Our sampler holds the epoch, so that the usual ``loader.sampler.set_epoch(epoch)`` is obeyed.
        self._shards: Any = sampler_behind(self.batch_sampler)
        if self._shards is None:
            raise ValueError(
                f"the sampler of this loader can't be replaced, here by a {type(self.sampler).__name__}. In place of "
                "Lightning's overfit_batches, use limit_train_batches with shuffle=False"
            )
        # Beside a batch sampler torch puts a SequentialSampler, which Lightning would take for unsharded data.
        vars(self)["sampler"] = cast(Any, self.batch_sampler).sampler
        self.seed = seed
        self._pass: _Pass | None = None
        self._maker: DataLoader[Any] | None = None
        self._replaced_by_accelerate = False
        self._check_every_rank_has_a_batch()

    def __getattribute__(self, name: str) -> Any:
        if name in rebuilt.PARTS_FOR_ACCELERATE and trainers.is_accelerate_rebuilding(sys._getframe(1)):
            return rebuilt.PARTS_FOR_ACCELERATE[name](self)
        return super().__getattribute__(name)

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or between passes the one that comes next."""
        return self._place().epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. It is optional. Setting the epoch just loaded keeps the place in it."""
        self._shards.set_epoch(epoch)

    def __len__(self) -> int:
        """The batches in the whole of this epoch, also after resuming part-way through it."""
        length = self._shards._schedule_guard.batches = len(self._index_sampler)
        return length

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return _Batches(self, *self._begin())

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed out, as JSON-safe data. Any rank can load any rank's state."""
        if self._replaced_by_accelerate:
            raise ValueError(
                "this loader has no position to save: Accelerate made another in its place. "
                f"{trainers.INSTEAD_OF_PREPARE}"
            )
        place = self._place()
        state = {"version": STATE_VERSION, "settings": self._settings(), "epoch": place.epoch}
        lap = {"lap": place.lap} if place.lap else {}
        grouping = self._shards._grouping() if isinstance(self._shards, BucketBatchSampler) else {}
        return {**state, **lap, "consumed": place.consumed, **grouping}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from ``state``. The number of workers may differ; the batches may not."""
        check_state(state, STATE_VERSION, ("settings", "epoch", "consumed"))
        self._check_settings(check_fields("state['settings']", state["settings"]))
        epoch = check_saved_int("state['epoch']", state["epoch"])
        lap = check_saved_int("state['lap']", state.get("lap", 0))
        shards = self._shards
        as_saved = shards._grouped_as(state) if isinstance(shards, BucketBatchSampler) else shards
        # The state may be any rank's, and no rank has more batches than the first.
        most = self._batches_of(as_saved._length_of(lap_seed(shards.seed, lap), epoch, Share(shards.num_replicas, 0)))
        consumed = check_saved_int("state['consumed']", state["consumed"], maximum=most)
        if isinstance(shards, BucketBatchSampler):
            shards._keeps_length = as_saved._keeps_length
        shards._resume_at(epoch, lap=lap)
        self._pass, self._replaced_by_accelerate = _Pass(epoch, lap, consumed, was_loaded=True), False

    def __getstate__(self) -> dict[str, Any]:
        """Persistent workers stay behind."""
        return {**vars(self), "_maker": None}

    def _place(self) -> _Pass:
        """The pass that is under way, or else the one that comes next."""
        shards, current = self._shards, self._pass
        if current is not None and current.times_set == shards._times_set:
            return current
        if current is not None and current.outlasts_setting(shards.epoch):
            return replace(current, times_set=None)
        return _Pass(shards.epoch)

    def _begin(self) -> tuple[_Pass, int, Iterator[tuple[int, Any]]]:
        """Start the next pass. Gives it with its number of batches, and an iterator of positions and batches."""
        place, shards = self._place(), self._shards
        if place.times_set is not None:  # it has begun before
            place = _Pass(place.epoch, place.lap + 1) if shards._driver.cycles else _Pass(place.epoch + 1)
        if (place.epoch, place.lap) != (shards.epoch, shards._lap):
            shards._move_to(place.epoch, place.lap)
        self._check_every_rank_has_a_batch()
        orders = self._orders()
        rest = orders[place.consumed :]
        if self.num_workers or self.pin_memory:
            made = self._made_by_torch(rest, self._stream())
        else:
            made = map(SeededBatches(self.dataset, self.collate_fn).__getitem__, rest)
        self._pass, self._replaced_by_accelerate = replace(place, times_set=shards._times_set), False
        return self._pass, len(orders), made

    def _orders(self) -> list[BatchOrder]:
        """All batches of the sampler's epoch and lap, each with the seed of its random draws."""
        batches = list(self._index_sampler)
        stream = self._stream()
        return [BatchOrder(at, derive_seed(*stream, at), batch) for at, batch in enumerate(batches)]

    def _stream(self) -> tuple[int, ...]:
        shards = self._shards
        return lap_seed(self.seed, shards._lap), shards.epoch, shards._readers_share().rank

    def _made_by_torch(self, orders: list[BatchOrder], stream: tuple[int, ...]) -> Iterator[tuple[int, Any]]:
        if self._maker is None or not _has_all_its_workers(self._maker):
            self._maker = self._new_maker()
        # A DataLoader's sampler can't be replaced, so the list that serves as one is refilled.
        cast(list[BatchOrder], self._maker.sampler)[:] = orders
        # With a generator of its own, starting a pass draws nothing from the global one.
        self._maker.generator = seeded_generator(*stream)
        return iter(self._maker)

    def _finish(self, place: _Pass) -> None:
        shards = self._shards
        if place is self._pass and place.epoch == shards.epoch and not shards._driver.cycles:
            self._pass = None
            shards._move_to(place.epoch + 1)

    def _batches_of(self, length: int) -> int:
        """The number of batches that so many of the sampler's items make."""
        if isinstance(self._shards, BucketBatchSampler):
            return length
        batching = cast(Any, self.batch_sampler)
        return length // batching.batch_size if batching.drop_last else -(-length // batching.batch_size)

    def _check_every_rank_has_a_batch(self) -> None:
        """Judged by the last rank, which has the fewest, so that all ranks raise together and none is left waiting."""
        shards, world_size = self._shards, self._shards.num_replicas
        fewest = shards._length_of(shards.seed, shards.epoch, Share(world_size, rank=world_size - 1))
        if self._batches_of(fewest) > 0:
            return
        if isinstance(shards, BucketBatchSampler):
            raise ValueError(f"a rank would get no batch: batch_sampler makes fewer than world_size={world_size}")
        raise ValueError(
            f"a rank would get no batch: {shards.size} items over world_size={world_size} leave it {fewest}, "
            f"with batch_size={self.batch_size} and drop_last={self.drop_last}"
        )

    def _check_settings(self, saved: Mapping[str, Any]) -> None:
        self._shards._ranks.check_saved(saved.get("num_replicas"))
        own = self._settings()
        # Release 0.1 dropped the last batch of an unshuffled loader too. The batches before that one are the same.
        if saved.get("drop_last") and not own["drop_last"] and not own["shuffle"]:
            del own["drop_last"], own["tail"]
        check_settings(saved, own, "loader")

    def _settings(self) -> dict[str, Any]:
        own = {"seed": self.seed, "batch_size": self.batch_size, "drop_last": self.drop_last}
        return {**own, "sampler_seed": self._shards.seed, **self._shards._settings()}

    def _new_maker(self) -> DataLoader[Any]:
        return DataLoader(
            SeededBatches(self.dataset, self.collate_fn),
            batch_size=None,
            sampler=[],
            collate_fn=unchanged,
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

    def __init__(self, loader: ResumableLoader, place: _Pass, total: int, made: Iterator[Any]) -> None:
        self._loader, self._place, self._total, self._made = loader, place, total, made

    def __len__(self) -> int:
        return self._total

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
        if self._place is loader._pass and self._place.times_set != shards._times_set:
            if self._place.outlasts_setting(shards.epoch):
                self._place.times_set = shards._times_set
            else:
                self._place, self._total, self._made = loader._begin()


def _has_all_its_workers(maker: DataLoader[Any]) -> bool:
    """Whether persistent workers are there to be used again. Torch never replaces one that has died."""
    workers = getattr(maker._iterator, "_workers", [])
    return bool(workers) and all(worker.is_alive() for worker in workers)

"""The loader that ``build_dataloader`` returns."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from torch.utils.data import DataLoader

from audioref._seeding import derive_seed, seeded_generator
from audioref._state import check_saved_int, check_settings, check_state
from audioref.loading.seeded import BatchOrder, SeededBatches

STATE_VERSION = 1


@dataclass
class _Pass:
    """A pass that is under way, or loaded and not yet begun."""

    epoch: int
    consumed: int
    total: int
    begun: bool


class ResumableLoader(DataLoader[Any]):
    """A ``DataLoader`` that moves to the next epoch by itself and resumes exactly. Make one with ``build_dataloader``.

    It only plans: a plain DataLoader inside it turns numbered orders into batches.
    """

    def __init__(self, dataset: Any, *, seed: int, **options: Any) -> None:
        super().__init__(dataset, **options)
        self.seed = seed
        # The epoch lives in the sampler, so that the usual ``loader.sampler.set_epoch(epoch)`` is obeyed.
        self._shards: Any = options["sampler" if "sampler" in options else "batch_sampler"]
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
        place = self._place()
        epoch, start = (place.epoch + 1, 0) if place.begun else (place.epoch, place.consumed)
        self._shards.set_epoch(epoch)
        batches = list(self._index_sampler)
        stream = (self.seed, epoch, self._shards.rank)
        if self._maker is None or not _has_all_its_workers(self._maker):
            self._maker = self._new_maker()
        # A DataLoader's sampler can't be replaced, so the list that serves as one is refilled.
        orders = cast(list[BatchOrder], self._maker.sampler)
        orders[:] = [BatchOrder(at, derive_seed(*stream, at), batches[at]) for at in range(start, len(batches))]
        # With a generator of its own, starting a pass draws nothing from the global one.
        self._maker.generator = seeded_generator(*stream)
        made = iter(self._maker)
        self._pass = _Pass(epoch, start, len(batches), begun=True)
        return _Batches(self, self._pass, made)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed out, as JSON-safe data. Any rank can load any rank's state."""
        place = self._place()
        return {
            "version": STATE_VERSION,
            "settings": self._settings(),
            "epoch": place.epoch,
            "consumed": place.consumed,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from ``state``. The number of workers may differ; the batches may not."""
        check_state(state, STATE_VERSION, ("settings", "epoch", "consumed"))
        check_settings(state["settings"], self._settings(), "loader")
        epoch = check_saved_int("state['epoch']", state["epoch"])
        total = self._batches_in(epoch)
        consumed = check_saved_int("state['consumed']", state["consumed"], maximum=total)
        self._shards.set_epoch(epoch)
        self._pass = _Pass(epoch, consumed, total, begun=False)

    def __getstate__(self) -> dict[str, Any]:
        """Persistent workers stay behind."""
        return {**vars(self), "_maker": None}

    def _place(self) -> _Pass:
        shards = self._shards.state_dict()
        # Beginning a pass reads the sampler to its end, and any ``set_epoch`` since then has rewound it.
        if self._pass and self._pass.epoch == shards["epoch"] and (shards["position"] or not self._pass.begun):
            return self._pass
        return _Pass(shards["epoch"], 0, len(self._index_sampler), begun=False)

    def _finish(self, place: _Pass) -> None:
        if place is self._pass and place.epoch == self._shards.epoch:
            self._pass = None
            self._shards.set_epoch(place.epoch + 1)

    def _batches_in(self, epoch: int) -> int:
        shards, batches = copy.deepcopy((self._shards, self._index_sampler))
        shards.set_epoch(epoch)
        return len(batches)

    def _settings(self) -> dict[str, Any]:
        shards = self._shards.state_dict()
        own = {"seed": self.seed, "batch_size": self.batch_size, "drop_last": self.drop_last}
        return {**own, "sampler_seed": shards["seed"], **shards["settings"]}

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


def _has_all_its_workers(maker: DataLoader[Any]) -> bool:
    """Whether persistent workers are there to be used again. Torch never replaces one that has died."""
    workers = getattr(maker._iterator, "_workers", [])
    return bool(workers) and all(worker.is_alive() for worker in workers)


def _unchanged(made: Any) -> Any:
    return made

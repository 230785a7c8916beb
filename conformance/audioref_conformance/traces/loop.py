"""The simulated training loop of one rank: it seeds the global generators, builds a loader and starts its epochs."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from audioref_conformance.engine.errors import AdapterError
from audioref_conformance.engine.traits import Traits, trait
from audioref_conformance.engine.trial import Trial
from audioref_conformance.expectations import brief

_ENDLESS_ROWS_PER_ITEM = 200
_END = object()


class ScriptTraits(Traits):
    """What the user's training script or trainer does round the loader."""

    calls_set_epoch: bool = trait(
        "Whether the training loop calls set_epoch, where there is one, before each pass.", default=True
    )
    global_seed: Literal["per_rank", "shared"] = trait(
        "How the training script has seeded the global generators when it calls the adapter.",
        default="per_rank",
        bears_on=("disjoint", "covers"),
    )
    seeds_workers: bool = trait(
        "True if the trainer gives a DataLoader that has no `worker_init_fn` one that seeds each rank's workers apart, "
        "as Lightning does after `seed_everything(workers=True)`.",
        default=False,
    )


class Layout(NamedTuple):
    ranks: int
    workers: int

    def __str__(self) -> str:
        return f"world_size={self.ranks}, num_workers={self.workers}"


class Script:
    """One rank's process, from its start. ``data()`` makes the adapter's first argument.

    Attributes:
        loader: What the adapter returned.
        workers: How many it really has.
        refusal: What it raised when asked for no workers, if it did. It then has one.
    """

    def __init__(
        self, trial: Trial[Any], data: Callable[[], Any], layout: Layout, batch_size: int, rank: int = 0
    ) -> None:
        self.trial, self.rank, self._rows_per_step = trial, rank, batch_size * layout.ranks
        self.refusal: Exception | None = None

        def build(workers: int) -> Any:
            self.seed_generators()
            return trial.call(data(), rank, layout.ranks, batch_size, workers)

        try:
            self.loader = build(layout.workers)
        except Exception as error:
            if layout.workers:
                raise
            # DataLoader takes options such as persistent_workers only with workers.
            self.loader, self.refusal = build(1), error
        if isinstance(self.loader, str | bytes) or not isinstance(self.loader, Iterable):
            raise AdapterError(f"the adapter returned {brief(self.loader)}, which can't be iterated")
        self.workers = layout.workers or int(self.refusal is not None)
        if isinstance(self.loader, DataLoader):
            self.workers = self.loader.num_workers
            if trial.traits.seeds_workers and self.loader.worker_init_fn is None:
                self.loader.worker_init_fn = functools.partial(_seed_worker, rank)

    def seed_generators(self, epoch: int = 0) -> None:
        own = self.rank if self.trial.traits.global_seed == "per_rank" else 0
        self.trial.seed_global_rngs(1000 * self.trial.seed + 100 * epoch + own)

    @property
    def is_spent_by_one_epoch(self) -> bool:
        return isinstance(self.loader, Iterator)

    @property
    def is_stream(self) -> bool:
        return not isinstance(self.loader, DataLoader) or isinstance(self.loader.dataset, IterableDataset)

    def is_meant_for_one_pass(self, items: int) -> bool:
        """Of a loader whose epoch didn't end: nothing tells it of epochs, and one is as long as a whole run."""
        if self.trial.traits.calls_set_epoch and epoch_holders(self.loader):
            return False
        with contextlib.suppress(TypeError, NotImplementedError):
            return len(self.loader) * self._rows_per_step > _ENDLESS_ROWS_PER_ITEM * items
        return True

    def batches(self, epoch: int) -> Iterator[Any]:
        if self.trial.traits.calls_set_epoch:
            for holder in epoch_holders(self.loader):
                self.trial.enter(holder.set_epoch, epoch)
        stream = self.trial.enter(iter, self.loader)
        while (batch := self.trial.enter(next, stream, _END)) is not _END:
            yield batch


def epoch_holders(loader: Any) -> list[Any]:
    """What a training loop calls ``set_epoch`` on. A loader that has its own is trusted to pass it on."""
    if hasattr(loader, "set_epoch"):
        return [loader]
    parts = [getattr(loader, name, None) for name in ("sampler", "batch_sampler", "dataset")]
    holders = [part if hasattr(part, "set_epoch") else getattr(part, "sampler", None) for part in parts]
    return list({id(holder): holder for holder in holders if hasattr(holder, "set_epoch")}.values())


def _seed_worker(rank: int, worker: int) -> None:
    # Torch has given the worker a seed that is new in each epoch, but alike on ranks that were seeded alike.
    seed = int(np.random.SeedSequence([torch.initial_seed(), rank, worker]).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)

"""The simulated training loop of one rank: it seeds the global generators, builds a loader and starts its epochs."""

import contextlib
import copy
import functools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from audioref_conformance.engine.errors import AdapterError
from audioref_conformance.engine.traits import Traits, trait
from audioref_conformance.engine.trial import Trial
from audioref_conformance.expectations import brief
from audioref_conformance.traces.trace import Epoch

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
        self.trial, self.data, self.layout, self.batch_size, self.rank = trial, data, layout, batch_size, rank
        self.traits = trial.traits if isinstance(trial.traits, ScriptTraits) else ScriptTraits()
        self.workers = layout.workers
        self.refusal: Exception | None = None
        self.loader = self.build()

    def build(self) -> Any:
        try:
            loader = self._call_adapter()
        except Exception as error:
            if self.workers:
                raise
            # DataLoader takes options such as persistent_workers only with workers.
            self.workers, self.refusal = 1, error
            loader = self._call_adapter()
        if isinstance(loader, str | bytes) or not isinstance(loader, Iterable):
            raise AdapterError(f"the adapter returned {brief(loader)}, which can't be iterated")
        if isinstance(loader, DataLoader):
            self.workers = loader.num_workers
            if self.traits.seeds_workers and loader.worker_init_fn is None:
                loader.worker_init_fn = functools.partial(_seed_worker, self.rank)
        return loader

    def _call_adapter(self) -> Any:
        self.seed_generators()
        return self.trial.call(self.data(), self.rank, self.layout.ranks, self.batch_size, self.workers)

    def seed_generators(self, epoch: int = 0) -> None:
        own = self.rank if self.traits.global_seed == "per_rank" else 0
        self.trial.seed_global_rngs(1000 * self.trial.seed + 100 * epoch + own)

    @property
    def is_spent_by_one_epoch(self) -> bool:
        return isinstance(self.loader, Iterator)

    @property
    def is_stream(self) -> bool:
        return not isinstance(self.loader, DataLoader) or isinstance(self.loader.dataset, IterableDataset)

    def is_meant_for_one_pass(self, read: Sequence[Epoch], items: int) -> bool:
        """Whether the epochs ``read`` so far show a stream that training never starts again.

        Its first epoch didn't end, and it is spent; or nothing tells it of epochs, and one is as long as a whole run.
        """
        if read[0].ended or not read[-1].batches:
            return not read[0].ended
        if self.traits.calls_set_epoch and epoch_holders(self.loader):
            return False
        with contextlib.suppress(TypeError, NotImplementedError):
            return len(self.loader) * self.batch_size * self.layout.ranks > _ENDLESS_ROWS_PER_ITEM * items
        return True

    def set_epoch(self, epoch: int) -> None:
        for holder in epoch_holders(self.loader) if self.traits.calls_set_epoch else []:
            self.trial.enter(holder.set_epoch, epoch)

    def batches(self, epoch: int) -> Iterator[Any]:
        self.set_epoch(epoch)
        stream = self.trial.enter(iter, self.loader)
        while (batch := self.trial.enter(next, stream, _END)) is not _END:
            yield batch

    def save(self) -> Any:
        return self.trial.enter(copy.deepcopy, self.loader.state_dict())

    def load(self, state: Any, epoch: int) -> None:
        """``state`` was saved in ``epoch``."""
        self.trial.enter(self.loader.load_state_dict, state)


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

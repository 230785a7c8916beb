"""The parts from which a trainer builds a loader of its own in place of ours."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch.utils.data import BatchSampler

from audioref._seeding import derive_seed
from audioref.loading.seeded import SeededDataset, unchanged
from audioref.sampling import trainers
from audioref.sampling.bucket import BucketBatchSampler, TrainersHandle, sampler_behind
from audioref.sampling.ranks import Share


def with_every_item_once(wrapper: Any) -> Any:
    """Lightning's batch sampler for ``predict``, over a copy of our sampler that drops and repeats nothing."""
    sampler: Any = copy.copy(sampler_behind(wrapper))
    sampler.tail = "exact"
    last_rank = Share(sampler.num_replicas, rank=sampler.num_replicas - 1)
    if sampler._length_of(sampler.seed, sampler.epoch, last_rank) == 0:
        sampler.tail = "pad"  # Lightning refuses a rank without a batch
    if isinstance(sampler, BucketBatchSampler):
        sampler.sampler = TrainersHandle(sampler)
        return type(wrapper)(sampler)
    return type(wrapper)(BatchSampler(sampler, wrapper.batch_size, drop_last=False))


class _Ticket(NamedTuple):
    """An item's index with the seed of its batch and its row there, which survive when Accelerate cuts the batch."""

    item: int
    seed: int
    row: int


class _TicketBatches:
    """A batch sampler that gives a ``ResumableLoader``'s batches as tickets."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self.sampler, self.batch_size, self.drop_last = loader.sampler, loader.batch_size, loader.drop_last

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[_Ticket]]:
        place = self._loader._place()
        if place.was_loaded and place.consumed and not place.was_read and trainers.prepared_loader():
            raise ValueError(f"Accelerate's loader can't go on from a loaded position. {trainers.INSTEAD_OF_PREPARE}")
        self._loader._replaced_by_accelerate = True
        for order in self._loader._orders():
            yield [_Ticket(item, order.seed, row) for row, item in enumerate(order.indices)]


class _TicketDataset(SeededDataset):
    """The user's dataset, which also turns tickets into a collated batch."""

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[index]

    def __getitems__(self, tickets: list[_Ticket]) -> Any:
        first = tickets[0]
        seed = derive_seed(first.seed, first.row) if first.row else first.seed
        return self._batch(seed, [ticket.item for ticket in tickets])


# Accelerate makes a plain DataLoader of these attributes. Given the real ones, it would lose each batch's seed.
PARTS_FOR_ACCELERATE: dict[str, Callable[[Any], Any]] = {
    "batch_sampler": _TicketBatches,
    "dataset": lambda loader: _TicketDataset(loader.dataset, loader.collate_fn),
    "collate_fn": lambda loader: unchanged,
}

"""Sound batch samplers that share no habit with the reference."""

import numpy as np
from torch.utils.data import BatchSampler, DistributedSampler

import audioref_conformance as ac


@ac.batch_sampler(tail="pad", budget="items")
def torch_batches(lengths, budget, world_size, rank, seed, shuffle):
    return BatchSampler(DistributedSampler(lengths, world_size, rank, shuffle, seed), budget, drop_last=False)


@ac.batch_sampler(tail="pad", budget="items", buckets=3, min_length=33, max_length=600, seeded=False)
class fixed_boundaries:
    """Pads each bucket to whole steps, and leaves out the lengths outside its boundaries."""

    def __init__(self, lengths, budget, world_size, rank, seed, shuffle):
        self.buckets = [
            [i for i, n in enumerate(lengths) if a < n <= b] for a, b in ((32, 200), (200, 400), (400, 600))
        ]
        self.budget, self.world_size, self.rank, self.shuffle, self.epoch = budget, world_size, rank, shuffle, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        rng, step = np.random.default_rng(self.epoch), self.budget * self.world_size
        for bucket in filter(None, self.buckets):
            padded = np.resize(rng.permutation(bucket) if self.shuffle else bucket, len(bucket) + -len(bucket) % step)
            yield from padded.reshape(-1, self.world_size, self.budget)[:, self.rank]


@ac.batch_sampler(tail="drop", budget="summed", shuffles="never")
def first_fit(lengths, budget, world_size, rank, seed, shuffle):
    bins = []
    for item, length in enumerate(lengths):
        if not (fits := [b for b in bins if sum(lengths[i] for i in b) + length <= budget]):
            bins.append([])
        (fits or bins[-1:])[0].append(item)
    return bins[: len(bins) - len(bins) % world_size][rank::world_size]

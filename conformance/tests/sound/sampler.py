"""Sound samplers that share no habit with the reference."""

import itertools
import random

import numpy as np
import torch
from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler

import audioref_conformance as ac


@ac.sampler(tail="pad")
class contiguous_blocks:
    """Pads with random items, takes a block for each rank, yields NumPy ints, prints, and seeds the global RNG."""

    def __init__(self, size, world_size, rank, seed, shuffle):
        self.arguments, self.epoch = (size, world_size, rank, seed, shuffle), 0

    def set_epoch(self, epoch):
        print("epoch", epoch)
        self.epoch = epoch

    def __iter__(self):
        size, world_size, rank, seed, shuffle = self.arguments
        np.random.seed([seed, self.epoch])
        order = np.random.permutation(size) if shuffle else np.arange(size)
        return iter(np.append(order, np.random.randint(size, size=-size % world_size)).reshape(world_size, -1)[rank])


@ac.sampler(tail="exact")
def one_shot_tensor(size, world_size, rank, seed, shuffle):
    if size < world_size:
        raise ValueError("too few items")
    order = torch.randperm(size, generator=torch.Generator().manual_seed(seed)) if shuffle else torch.arange(size)
    return iter(order.tensor_split(world_size)[rank])


@ac.sampler(tail="drop", batch_size=4, seeded=False, shuffles="always")
class whole_batches:
    """Moves on to the next epoch by itself."""

    def __init__(self, size, world_size, rank, seed, shuffle):
        self.size, self.world_size, self.rank, self.epoch = size, world_size, rank, 0

    def __len__(self):
        return self.size // (4 * self.world_size) * 4

    def __iter__(self):
        self.epoch += 1
        return iter(
            random.Random(self.epoch).sample(range(self.size), self.size)[self.rank :: self.world_size][: len(self)]
        )


@ac.sampler(tail="endless")
def chained_epochs(size, world_size, rank, seed, shuffle):
    sampler = DistributedSampler(range(size), world_size, rank, shuffle, seed * 10**6)
    for epoch in itertools.count():
        sampler.set_epoch(epoch)
        yield from sampler


@ac.sampler(sharded=False, seeded=False)
def single_process(size, world_size, rank, seed, shuffle):
    return (RandomSampler if shuffle else SequentialSampler)(range(size))


@ac.sampler(tail="endless")
def slices_each_pass_by_itself(size, world_size, rank, seed, shuffle):
    """Ranks with a shorter share move on to the next pass a step early."""
    if size < world_size:
        raise ValueError("too few items")
    generator = np.random.default_rng(seed)
    orders = (generator.permutation(size) if shuffle else range(size) for _ in itertools.count())
    return (index for order in orders for index in order[rank::world_size])


@ac.sampler(tail="endless")
class one_stream_for_the_whole_run:
    """Has a `set_epoch` only because training loops call it."""

    def __init__(self, size, world_size, rank, seed, shuffle):
        generator = np.random.default_rng(seed)
        orders = (generator.permutation(size) if shuffle else range(size) for _ in itertools.count())
        self.stream = (
            index for index in itertools.islice(itertools.chain.from_iterable(orders), rank, None, world_size)
        )

    def set_epoch(self, epoch):
        pass

    def __iter__(self):
        yield from self.stream

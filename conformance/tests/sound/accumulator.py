"""Sound accumulators that share no habit with the reference."""

from collections import defaultdict, deque

import torch
import torch.distributed as dist

import audioref_conformance as ac


@ac.accumulator(prefix="train/", histograms=False)
class plain_floats:
    def __init__(self, size):
        self.values = defaultdict(lambda: deque(maxlen=size))

    def add_loss(self, name, value):
        self.values[name].append(float(value))

    def as_dict(self):
        return {f"train/{name}": sum(values) / len(values) for name, values in self.values.items()}


@ac.accumulator(bounded=False, prefix="", histograms=False)
class always_reduces:
    def __init__(self, size):
        self.totals = defaultdict(lambda: torch.zeros(2))

    def add_loss(self, name, value):
        self.totals[name] += torch.tensor([float(value), 1.0])

    def as_dict(self):
        totals = {name: total.clone() for name, total in sorted(self.totals.items())}
        for total in totals.values() if dist.is_initialized() else ():
            dist.all_reduce(total)
        return {name: (total[0] / total[1]).item() for name, total in totals.items()}

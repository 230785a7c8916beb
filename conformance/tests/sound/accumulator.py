"""Sound accumulators that share no habit with the reference."""

from collections import defaultdict, deque

import numpy as np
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


@ac.accumulator(bounded=False)
class float32_running_means:
    """Updates each mean in place, keeps histograms as lists, and counts in floats."""

    def __init__(self, size):
        self.means, self.counts, self.report = defaultdict(np.float32), defaultdict(int), {}

    def add_loss(self, name, value):
        if "_histogram" in name:
            self.report[f"loss_{name}"] = self.report.get(f"loss_{name}", []) + value.tolist()
        else:
            self.counts[name] += 1
            self.means[name] += (np.float32(float(value)) - self.means[name]) / np.float32(self.counts[name])
            self.report[f"loss_{name}"] = self.means[name]

    def increment_metric(self, name):
        self.report[name] = self.report.get(name, 0.0) + 1

    def as_dict(self):
        return dict(self.report)

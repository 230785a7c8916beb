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


@ac.accumulator(bounded=False, histograms=False)
class weighs_plain_numbers:
    """Written for floats: it would keep a tensor's graph, and it refuses NumPy's float32."""

    def __init__(self, size):
        self.pairs = defaultdict(list)

    def add_loss(self, name, value, weight=1):
        if isinstance(value, np.float32):
            raise TypeError("pass a Python number")
        self.pairs[name].append((value, weight))

    def as_dict(self):
        return {f"loss_{n}": sum(v * w for v, w in p) / sum(w for _, w in p) for n, p in self.pairs.items()}


@ac.accumulator(decay=0.99, histograms=False)
class reduces_at_each_step:
    """A corrected exponential average, which would hang if the ranks took different numbers of steps."""

    def __init__(self, size):
        self.totals = defaultdict(lambda: torch.zeros(2))

    def add_loss(self, name, value):
        step = torch.tensor([float(value), 1.0])
        if dist.is_initialized():
            dist.all_reduce(step)
        self.totals[name] = 0.99 * self.totals[name] + step

    def as_dict(self):
        return {f"loss_{name}": total / count for name, (total, count) in self.totals.items()}


@ac.accumulator(prefix="train/", histograms=False)
class averages_ranks_at_each_step(plain_floats.adapter):
    def add_loss(self, name, value):
        everyone = [float(value)] * (dist.get_world_size() if dist.is_initialized() else 1)
        if dist.is_initialized():
            dist.all_gather_object(everyone, float(value))
        super().add_loss(name, sum(everyone) / len(everyone))


@ac.accumulator(bounded=False, histograms=False)
class refuses_tensors(weighs_plain_numbers.adapter):
    def add_loss(self, name, value, weight=1):
        if torch.is_tensor(value):
            raise TypeError("call .item() first")
        super().add_loss(name, value, weight)

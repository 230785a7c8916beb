"""timm's samplers and its AverageMeter."""

from collections import defaultdict
from typing import Any

from timm.data.distributed_sampler import OrderedDistributedSampler, RepeatAugSampler
from timm.utils import AverageMeter

import audioref_conformance as ac


@ac.sampler(tail="pad", shuffles="never", seeded=False)
def ordered_distributed_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return OrderedDistributedSampler(range(size), world_size, rank)


@ac.sampler(tail="pad", seeded=False, repeats=True)
def repeat_aug_sampler(size: int, world_size: int, rank: int, seed: int, shuffle: bool) -> Any:
    return RepeatAugSampler(range(size), world_size, rank, shuffle)


@ac.window(bounded=False)
class average_meter(AverageMeter):
    def __init__(self, size: int) -> None:
        super().__init__()

    def append(self, x: Any, weight: int = 1) -> None:
        self.update(x, weight)

    @property
    def average(self) -> Any:
        return self.avg


@ac.accumulator(bounded=False, histograms=False, prefix="")
class average_meters:
    """One for each name, as training scripts keep them."""

    def __init__(self, size: int) -> None:
        self.meters: defaultdict[str, Any] = defaultdict(AverageMeter)

    def add_loss(self, name: str, value: Any, weight: int = 1) -> None:
        self.meters[name].update(value, weight)

    def as_dict(self) -> dict[str, Any]:
        return {name: meter.avg for name, meter in self.meters.items()}

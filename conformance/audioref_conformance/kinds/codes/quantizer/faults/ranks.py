"""Faults that show only on several ranks."""

import torch
import torch.distributed as dist
from torch import Tensor

from audioref_conformance.kinds.codes.driver import Hooks
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.faults.plain import Learned, Plain, subject


@subject("ranks_agree", "ranks_match_joined_batch")
class StatisticsStayLocal(Plain):
    """Averages this rank's vectors alone."""

    def average(self, counts: Tensor, sums: Tensor) -> None:
        super().average(*self.local)

    def share(self, counts: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        self.local = counts.clone(), sums.clone()
        return super().share(counts, sums)


@subject("ranks_match_joined_batch")
class FollowsRankZero(Plain):
    """Keeps ranks equal by giving them all rank 0's statistics."""

    def share(self, counts: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        if dist.is_initialized():
            dist.broadcast(counts, 0)
            dist.broadcast(sums, 0)
        return counts, sums


class KeepsToItself(Plain):
    def share(self, counts: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        return counts, sums


@KIND.fault("ranks_match_joined_batch", layout="BTD", update="ema", decay=0.8, commitment=0.25)
def loop_averages_only_codes(dim: int, size: int, data_init: bool, revival: bool) -> Hooks:
    """Leaves it to the training loop to average the ranks' codes, but not the statistics that they come from."""
    module = KeepsToItself(dim, size)

    def average_codes() -> None:
        if dist.is_initialized():
            dist.all_reduce(module.codes.div_(dist.get_world_size()))

    return {"module": module, "codebook": lambda: module.codes, "after_step": average_codes}


@subject("ranks_agree")
class StartsDifferentlyOnEachRank(Learned):
    """Takes its first codes from this rank's batch."""

    def start(self, rows: Tensor) -> None:
        self.codes.copy_(rows[self.choose(len(rows))])


@subject("ranks_agree")
class BroadcastsOnlyIfItSeesDeadCodes(Learned):
    """Judges use on this rank, so that only some ranks enter revival's broadcast."""

    def learn(self, rows: Tensor) -> None:
        self.unused = self.search(rows).bincount(minlength=len(self.codes)) == 0

    def dead(self) -> Tensor:
        return getattr(self, "unused", self.age > 0)


@subject("uneven_ranks")
class GathersEqualBatches(KeepsToItself):
    """Gathers every rank's vectors into tensors of its own batch's shape."""

    def learn(self, rows: Tensor) -> None:
        batches = [rows]
        if dist.is_initialized():
            batches = [torch.empty_like(rows) for _ in range(dist.get_world_size())]
            dist.all_gather(batches, rows)
        super().learn(torch.cat(batches))

"""Faults that show over several steps."""

import torch
from torch import Tensor

from audioref_conformance.kinds.codes.quantizer.faults.plain import Learned, Plain, subject


@subject("ema_update")
class DecayOnTheWrongTerm(Plain):
    """Keeps 1 − decay of the past."""

    decay = 0.2


@subject("ema_update", "learns_clusters")
class NeverWritesTheAverage(Plain):
    """Updates its statistics, and not the codes."""

    def average(self, counts: Tensor, sums: Tensor) -> None:
        self.counts.lerp_(counts, 1 - self.decay)
        self.sums.lerp_(sums, 1 - self.decay)


@subject("ema_update", "learns_clusters")
class SmoothsWithALargeConstant(Plain):
    """Adds 5 to each count, so that codes settle short of their vectors."""

    def average(self, counts: Tensor, sums: Tensor) -> None:
        super().average(counts + 5 * (counts > 0), sums)


@subject("learns_clusters", "codebook_gradient")
class OnlyCommits(Learned):
    """Has the loss of a moving-average codebook, and no moving average."""

    def loss(self, rows: Tensor, codes: Tensor) -> Tensor:
        return 0.25 * (rows - codes.detach()).square().mean()


@subject("init_from_data")
class StartsWithReplacement(Plain):
    """Draws its first codes with ``randint``."""

    def choose(self, available: int) -> Tensor:
        return torch.randint(available, (len(self.codes),))


@subject("init_from_data")
class StartsACopy(Learned):
    """Writes the drawn vectors into a temporary that indexing made."""

    def start(self, rows: Tensor) -> None:
        self.codes[torch.arange(len(self.codes))].copy_(self.draw(rows))


@subject("init_is_stable")
class SumsStartAsMeans(Plain):
    """Starts the counts at the cluster sizes, and the sums at the codes."""

    def start(self, rows: Tensor) -> None:
        super().start(rows)
        self.counts.copy_(self.search(rows).bincount(minlength=len(self.codes)))


@subject("revives")
class RevivalKeepsStaleSums(Plain):
    """Replaces the code, which the next average then puts back."""

    def revive(self, dead: Tensor, rows: Tensor) -> None:
        self.codes[dead] = self.draw(rows)[dead]
        self.age[dead] = 0


@subject("revives")
class RevivalAfterTheUpdateKeepsStaleSums(Plain):
    """Replaces the code at the end of a step, and the next step's average drags it back."""

    def revive(self, dead: Tensor, rows: Tensor) -> None:
        pass

    def learn(self, rows: Tensor) -> None:
        super().learn(rows)
        if self.revival and (dead := self.dead()).any():
            self.codes[dead] = self.draw(rows)[dead]
            self.age[dead] = 0


@subject("revives")
class NeverGrowsOlder(Plain):
    """Zeroes the ages of used codes, and never adds to the others."""

    def grow_older(self, used: Tensor) -> None:
        self.age.masked_fill_(used, 0)


@subject("keeps_live_codes")
class UseNeverResetsAge(Plain):
    """Ages every code, used or not."""

    def grow_older(self, used: Tensor) -> None:
        self.age.add_(1)


@subject("keeps_live_codes")
class ReplacesTheBusiestCodes(Learned):
    """Compares each code's use with the threshold the wrong way round, after the search."""

    def learn(self, rows: Tensor) -> None:
        if self.revival:
            self.revive(self.search(rows).bincount(minlength=len(self.codes)) > 2, rows)


@subject("revives_in_bfloat16", patience=400)
class AgesInFloatingPoint(Plain):
    """Counts ages in a float buffer, towards a limit above 256."""

    max_age = 260

    def __init__(self, dim: int, size: int, data_init: bool, revival: bool) -> None:
        super().__init__(dim, size, data_init, revival)
        self.age = self.age.float()

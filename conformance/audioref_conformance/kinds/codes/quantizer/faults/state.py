"""Faults in what evaluation, a checkpoint or a cache keeps."""

from torch import Tensor

from audioref_conformance.kinds.codes.quantizer.faults.plain import Learned, Plain, subject


@subject("eval_is_pure")
class LearnsInEvaluation(Plain):
    """Never asks which mode it is in."""

    def learning(self) -> bool:
        return True


@subject("eval_does_not_start")
class StartsInEvaluation(Plain):
    """Starts from the first batch in either mode."""

    def learning(self) -> bool:
        return self.training or not self.started


@subject("resumes")
class ForgetsThatItStarted(Learned):
    """Leaves its flag out of the checkpoint."""

    def __init__(self, dim: int, size: int, data_init: bool, revival: bool) -> None:
        super().__init__(dim, size, data_init, revival)
        self.register_buffer("started", self.started, persistent=False)


@subject("resumes")
class ForgetsItsSums(Plain):
    """Leaves the moving sums out of the checkpoint."""

    def __init__(self, dim: int, size: int, data_init: bool, revival: bool) -> None:
        super().__init__(dim, size, data_init, revival)
        self.register_buffer("sums", self.sums, persistent=False)


class Cached(Plain):
    """Searches a copy of its codes, which training clears."""

    cache: Tensor | None = None

    def search(self, rows: Tensor) -> Tensor:
        if self.cache is None:
            self.cache = self.codes.clone()
        return (rows[:, None].float() - self.cache.float()).square().sum(2).argmin(1)

    def place(self, which: Tensor, drawn: Tensor) -> None:
        super().place(which, drawn)
        self.cache = None

    def average(self, counts: Tensor, sums: Tensor) -> None:
        super().average(counts, sums)
        self.cache = None


@subject("reloads")
class CacheOutlivesALoad(Cached):
    """Searches a copy of its codes, which training clears and loading doesn't."""


@subject("trains_after_eval")
class CacheOutlivesTheStart(Cached):
    """Keeps the copy of its codes that an early evaluation made, when it starts from data."""

    def start(self, rows: Tensor) -> None:
        cache = self.cache
        super().start(rows)
        self.cache = cache

"""A sound sampler of steps, be they indices or batches, and the faults that both sorts of sampler have."""

import random
from collections.abc import Iterator
from typing import Any

from audioref_conformance.kinds.toolkit import Kind


class Steps:
    """Shuffles its ``steps()``, pads them, and deals them out. A subclass takes its kind's arguments."""

    world_size: int
    rank: int
    seed: int
    shuffle: bool
    epoch = start = position = 0

    def steps(self) -> list[Any]:
        raise NotImplementedError

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def rng(self) -> Any:
        return random.Random(f"{self.seed}/{self.epoch}")

    def shuffled(self, steps: list[Any]) -> list[Any]:
        return self.rng().sample(steps, len(steps)) if self.shuffle else steps

    def order(self) -> list[Any]:
        return self.shuffled(self.steps())

    def padded(self, order: list[Any]) -> list[Any]:
        return order + (order * self.world_size)[: -len(order) % self.world_size]

    def share(self) -> list[Any]:
        return self.padded(self.order())[self.rank :: self.world_size]

    def __iter__(self) -> Iterator[Any]:
        self.position, self.start = self.start, 0
        for step in self.share()[self.position :]:
            self.position += 1
            yield step

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.start = state["epoch"], state["position"]


def add_faults(kind: Kind[Any, Any], sound: type[Steps]) -> None:
    """Each changes one thing in ``sound``."""
    base: Any = sound

    @kind.fault("equal_steps")
    class Unpadded(base):
        """Deals its steps out to the ranks without padding."""

        def padded(self, order: list[Any]) -> list[Any]:
            return order

    @kind.fault("resumes")
    class StateWithoutEpoch(base):
        """Leaves the epoch out of its state."""

        def load_state_dict(self, state: dict[str, int]) -> None:
            self.start = state["position"]

    @kind.fault("reshuffles")
    class FixedOrderWhenSharded(base):
        """Follows the epoch on one process, but on several keeps the first order so that the ranks agree."""

        def set_epoch(self, epoch: int) -> None:
            self.epoch = epoch if self.world_size == 1 else 0

    @kind.fault("reshards")
    class ShardsBeforeShuffling(base):
        """Takes its share of the dataset once, and shuffles only that."""

        def share(self) -> list[Any]:
            return self.shuffled(self.padded(self.steps())[self.rank :: self.world_size])

    @kind.fault("ranks_differ", repeats=True)
    class DrawsAlikeOnAllRanks(base):
        """Draws with replacement from one seed, whatever its rank."""

        def share(self) -> list[Any]:
            return self.rng().choices(self.steps(), k=len(super().share()))

    @kind.fault("resumes_under_workers")
    class IterUsesUpThePosition(base):
        """Clears the loaded position in `__iter__` itself, and not when the first step is asked for."""

        def __iter__(self) -> Iterator[Any]:
            self.position: int = self.start
            self.start: int = 0
            return map(self.counted, self.share()[self.position :])

        def counted(self, step: Any) -> Any:
            self.position += 1
            return step

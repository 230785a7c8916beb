"""A sound way to deal out steps, be they indices or batches, and the faults that samplers and loaders all have."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any


class PlainDealer:
    """Shuffles its ``steps()``, evens them, and deals them out. A subclass takes its kind's arguments."""

    world_size: int
    rank: int
    seed, shuffle = 0, True
    epoch = start = position = 0

    def steps(self) -> list[Any]:
        raise NotImplementedError

    def rng(self) -> Any:
        return random.Random(f"{self.seed}/{self.epoch}")

    def shuffled(self, steps: list[Any]) -> list[Any]:
        return self.rng().sample(steps, len(steps)) if self.shuffle else steps

    def order(self) -> list[Any]:
        return self.shuffled(self.steps())

    def evened(self, order: list[Any]) -> list[Any]:
        return order + (order * self.world_size)[: -len(order) % self.world_size]

    def share(self) -> list[Any]:
        return self.evened(self.order())[self.rank :: self.world_size]

    def rest(self, position: int) -> Iterable[Any]:
        return self.share()[position:]

    def __iter__(self) -> Iterator[Any]:
        self.position, self.start = self.start, 0
        for step in self.rest(self.position):
            self.position += 1
            yield step

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.start = state["epoch"], state["position"]


def add_faults(fault: Callable[..., Any], sound: type[PlainDealer]) -> None:
    """Each changes one thing in ``sound``. ``fault`` takes the arguments of ``Kind.fault``."""
    base: Any = sound

    @fault("disjoint", "covers")
    class GlobalShuffle(base):
        """Shuffles with the global generator, which differs between ranks."""

        def rng(self) -> Any:
            return random

    @fault("equal_steps")
    class UnevenShares(base):
        """Gives the steps that are left over to the first ranks."""

        def evened(self, order: list[Any]) -> list[Any]:
            return order

    @fault("ranks_differ", repeats=True)
    class DrawsAlikeOnAllRanks(base):
        """Draws with replacement from one seed, whatever its rank."""

        def share(self) -> list[Any]:
            return self.rng().choices(self.steps(), k=len(super().share()))

    @fault("reshuffles")
    class FixedOrderWhenSharded(base):
        """Follows the epoch on one process, but on several keeps the first order so that the ranks agree."""

        def rng(self) -> Any:
            return super().rng() if self.world_size == 1 else random.Random(self.seed)

    @fault("reshards")
    class ShardsBeforeShuffling(base):
        """Takes its share of the dataset once, and shuffles only that."""

        def share(self) -> list[Any]:
            return self.shuffled(self.evened(self.steps())[self.rank :: self.world_size])

    @fault("resumes")
    class StateWithoutEpoch(base):
        """Saves the position but not the epoch."""

        def state_dict(self) -> dict[str, int]:
            return {"epoch": 0, "position": self.position}

    @fault("resumes")
    class CountsFromTheRestart(base):
        """Counts its position from the last restart, so that a second resume replays data."""

        def rest(self, position: int) -> Iterable[Any]:
            self.position = 0
            return super().rest(position)

"""Restarts a sampler in the middle of an epoch, from its state or from an offset."""

import contextlib
import inspect
import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hypothesis import assume

from audioref_conformance import laws
from audioref_conformance.kinds.data.sampling.driver import Deal, at_epoch
from audioref_conformance.kinds.toolkit import NotApplicable, Trial, Violation, need


def need_state(holder: Any, read: Callable[[Any], Iterator[Any]]) -> None:
    """Rule the requirement out unless ``holder`` gives a state, at once or after one step of ``read(holder)``.

    A wrapper may have the methods whether or not its stateful mode is on, and a base class may leave them unwritten.
    """
    need(holder, "state_dict", "load_state_dict")
    with contextlib.suppress(Exception):
        holder.state_dict()
        return
    steps = read(holder)
    next(steps, None)
    try:
        holder.state_dict()
    except Exception as error:
        raise NotApplicable(f"it keeps no state: state_dict() raises {type(error).__name__}: {error}") from None


def takes_offset(trial: Trial[Any]) -> bool:
    """Whether the adapter has the two further parameters ``epoch`` and ``offset``."""
    names = list(inspect.signature(trial.subject.adapter).parameters)
    return names[len(trial.subject.kind.arguments) :][:2] == ["epoch", "offset"]


@dataclass(frozen=True)
class Restarts:
    """The last rank's sampler, and the epoch that it is stopped in.

    With ``iter_twice``, each epoch begins with an iterator that is dropped unused.
    """

    deal: Deal
    iter_twice: bool = False

    def from_state(self, stops: Sequence[int]) -> None:
        """Restarting after each further number of steps in ``stops`` must give the rest of the epoch, and the next."""
        need_state(self._started(), self.deal.read)
        whole = self._unbroken(sum(stops))

        def run(state: Any, start: int, stop: int | None) -> tuple[list[Any], Any]:
            sampler, seen = self._loaded(state, start) if start else self._started(), []
            for step in itertools.islice(self._steps(sampler), len(whole) - start if self.deal.is_endless else None):
                seen.append(step)
                if start + len(seen) == stop:
                    state = pickle.loads(self.deal.trial.enter(pickle.dumps, sampler.state_dict()))
            if hasattr(sampler, "set_epoch") and not self.deal.is_endless:
                seen += self._steps(at_epoch(sampler, self.deal.epoch + 1))
            return seen, state

        laws.resumes(run, list(itertools.accumulate(stops)))

    def from_offset(self, offset: int) -> None:
        """A sampler that is built with ``offset`` must give the rest of the epoch."""
        sampler = self._at_offset(offset)
        whole = self._unbroken(offset, self._at_offset)
        got = list(itertools.islice(self._steps(sampler), len(whole) - offset if self.deal.is_endless else None))
        laws.same_steps(got, whole[offset:], f"built with epoch={self.deal.epoch}, offset={offset}")

    def after_offset(self, offset: int) -> None:
        """The epoch after one that began at ``offset`` must be whole."""
        self._unbroken(offset, self._at_offset)
        later = []
        for start in (offset, 0):
            sampler = self._at_offset(start)
            need(sampler, "set_epoch")
            list(self._steps(sampler))
            later.append(list(self._steps(at_epoch(sampler, self.deal.epoch + 1))))
        laws.same_steps(later[0], later[1], f"in the epoch after one that began at offset {offset}")

    def _unbroken(self, stop: int, start_at: Callable[[int], Any] | None = None) -> list[Any]:
        whole, again = (list(self._steps(start_at(0) if start_at else self._started())) for _ in range(2))
        # At the very end of an epoch, going on with nothing and going on with the next epoch are both sound.
        assume(stop < len(whole) and whole == again)
        return whole

    def _started(self) -> Any:
        self.deal.trial.seed_global_rngs(0)
        return at_epoch(self.deal.build(self.deal.world_size - 1), self.deal.epoch)

    def _loaded(self, state: Any, start: int) -> Any:
        self.deal.trial.seed_global_rngs(start)
        sampler = self.deal.build(self.deal.world_size - 1)
        sampler.load_state_dict(state)
        return sampler

    def _at_offset(self, offset: int) -> Any:
        if not takes_offset(self.deal.trial):
            raise NotApplicable("the adapter takes no further arguments `epoch=0, offset=0`")
        self.deal.trial.seed_global_rngs(offset)
        return self.deal.build(self.deal.world_size - 1, self.deal.epoch, offset)

    def _steps(self, sampler: Any) -> Iterator[Any]:
        if self.iter_twice:
            iter(sampler)
        return self.deal.read(sampler)


def expect_second_iter_harmless(deal: Deal, restart: Callable[[Restarts], None]) -> None:
    """``restart`` passes with two calls of ``iter``, provided that it passes with one."""
    try:
        restart(Restarts(deal))
    except Violation:
        raise NotApplicable("it doesn't resume even without workers") from None
    deal.trial.step("with iter() called twice for each epoch")
    restart(Restarts(deal, iter_twice=True))

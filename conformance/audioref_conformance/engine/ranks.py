"""The rank processes of multi-rank checks."""

import itertools
import time
from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Any

from audioref_conformance.engine.errors import CheckError, RankFault, UsageError
from audioref_conformance.engine.frames import entry_of, where
from audioref_conformance.engine.options import Options
from audioref_conformance.engine.plan import SubjectPlan
from audioref_conformance.engine.processes import Launcher, Lost, Worker, share_of_a_core

# Ranks run the same code, so once one has finished, a step of another gets this long, plus three times what it took.
_GRACE_SECONDS = 4.0
_POLL_SECONDS = 0.25
# One for each subject that is checked at a time, by default.
_MOST_POOLS = 4
_RENDEZVOUS = itertools.count()


class RankPools:
    """A pool for each of the latest tenants. One thread uses them at a time."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._pools: dict[object, _RankPool] = {}

    def run(self, plan: SubjectPlan, options: Options, world_size: int, call: bytes) -> list[bytes]:
        """Each rank's pickled result. Raises the ``Interruption`` that the requirement should see."""
        key = plan.tenant, options.device
        self._pools[key] = self._pools.pop(key, _RankPool(self._launcher))
        if len(self._pools) > _MOST_POOLS:
            self._pools.pop(next(iter(self._pools))).close()
        return self._pools[key].run(plan, options, world_size, call)


class _RankPool:
    """One tenant's processes. They regroup when the world size changes, and restart after a fault."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._ranks: list[Worker] = []
        self._members = 0

    def run(self, plan: SubjectPlan, options: Options, world_size: int, call: bytes) -> list[bytes]:
        try:
            self._prepare(plan, options, world_size)
            ranks = self._ranks[:world_size]
            for rank in ranks:
                rank.send("run_as_rank", plan.index, options, call)
            return _gather(ranks, options.example_seconds, _GRACE_SECONDS)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for rank in self._ranks:
            rank.kill()
        self._ranks, self._members = [], 0

    def _prepare(self, plan: SubjectPlan, options: Options, world_size: int) -> None:
        preload = () if options.uses_real_gpus else plan.preload
        started = [self._launcher.start(preload) for _ in range(world_size - len(self._ranks))]
        self._ranks += started
        try:
            for rank in started:
                rank.send("load", plan.target, options)
            _gather(started, options.start_seconds, options.start_seconds)
            if self._members != world_size:
                # NCCL hangs unless every member of the old group leaves it, also one that the new group doesn't need.
                for rank in self._ranks[: self._members]:
                    rank.send("leave")
                _gather(self._ranks[: self._members], options.start_seconds, options.start_seconds)
                rendezvous = self._launcher.scratch / f"rendezvous-{next(_RENDEZVOUS)}"
                for number, rank in enumerate(self._ranks[:world_size]):
                    rank.send("join", rendezvous, number, world_size, options)
                _gather(self._ranks[:world_size], options.start_seconds, options.start_seconds)
                self._members = world_size
        except (RankFault, UsageError) as error:
            raise CheckError(f"the ranks couldn't start: {error}") from None


def _gather(ranks: Sequence[Worker], seconds: float, grace: float) -> list[Any]:
    answers: dict[int, Any] = {}
    waited, patience, limit = 0.0, seconds, seconds
    while waiting := {rank.channel: number for number, rank in enumerate(ranks) if number not in answers}:
        if waited > limit:
            raise _stall(ranks, sorted(waiting.values()), waited)
        began = time.monotonic()
        ready = wait(list(waiting), _POLL_SECONDS)
        waited += min(time.monotonic() - began, _POLL_SECONDS) * share_of_a_core()
        messages = {number: _message(ranks, number) for channel, number in waiting.items() if channel in ready}
        for number, (answer, value) in messages.items():
            if answer == "raise":
                raise value
            if answer == "example":
                limit = waited + patience  # A step on a rank restarts the clock, as it does in a worker.
            if answer == "done":
                answers[number] = value
                patience = min(patience, grace + 3 * waited)
                limit = min(limit, waited + patience)
    return [answers[number] for number in range(len(ranks))]


def _message(ranks: Sequence[Worker], number: int) -> tuple[Any, ...]:
    try:
        return ranks[number].receive(_POLL_SECONDS)
    except Lost as lost:
        raise RankFault(f"rank {number} of {len(ranks)} {lost}", lost.cause) from None


def _stall(ranks: Sequence[Worker], stalled: list[int], waited: float) -> RankFault:
    finished = [number for number in range(len(ranks)) if number not in stalled]
    others = f"{_named(finished)} had finished" if finished else "none finished"
    lines = [f"hung: {_named(stalled)} of {len(ranks)} stalled for {waited:.0f} s; {others}"]
    stacks = [ranks[number].stack() for number in stalled]
    for number, stack in zip(stalled, stacks, strict=True):
        lines += [f"rank {number} waits", *where(stack)]
    return RankFault("\n".join(lines), f"ranks stall{entry_of(stacks[0])}")


def _named(numbers: list[int]) -> str:
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"

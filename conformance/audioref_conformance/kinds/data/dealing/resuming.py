"""Stops a run, saves it, and starts it again."""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from audioref_conformance import laws
from audioref_conformance.kinds.toolkit import NotApplicable, Trial, expect, need
from audioref_conformance.traces import Row
from audioref_conformance.traces.loop import Script
from audioref_conformance.traces.recording import Setup, Start, on_each_rank

Batches = list[Sequence[Row]]


class Interruptions(NamedTuple):
    """A run, and where it is saved and restarted.

    Attributes:
        stops: For each rank that is judged, the numbers of batches after which that happens.
        epochs: The run ends after so many epochs, or after ``batches`` more than its last stop.
        with_draws: Whether the subject restores the random draws too, and so needs no help with the global generators.
    """

    setup: Setup
    stops: Mapping[int, Sequence[int]]
    epochs: int
    batches: int
    with_draws: bool


def need_state(script: Script, epoch: int = 0) -> None:
    """Rule the requirement out unless the subject gives a state, at once or after one batch.

    A wrapper may have the methods whether or not its stateful mode is on, and a base class may leave them unwritten.
    """
    need(script.loader, "state_dict", "load_state_dict")
    with contextlib.suppress(Exception):
        script.loader.state_dict()
        return
    batches = script.batches(epoch)
    next(batches, None)
    try:
        script.loader.state_dict()
    except Exception as error:
        raise NotApplicable(f"it keeps no state: state_dict() raises {type(error).__name__}: {error}") from None


def expect_resumption(trial: Trial[Any], interruptions: Interruptions) -> None:
    on_each_rank(trial, interruptions.setup, _resume, interruptions)


def _resume(start: Start, plan: Interruptions) -> None:
    first, setup = start(), plan.setup
    if first.rank not in plan.stops:
        return
    stops, unused = plan.stops[first.rank], [first]

    def run(checkpoint: Any, done: int, stop: int | None) -> tuple[Batches, Any]:
        script = unused.pop() if unused else start()
        first_epoch, state = checkpoint or (setup.first_epoch, None)
        if checkpoint:
            script.load(state, first_epoch)
        batches: Batches = []
        wanted = stops[-1] + plan.batches - done
        for epoch in range(first_epoch, setup.first_epoch + (1 if script.is_spent_by_one_epoch else plan.epochs)):
            if epoch > first_epoch and not plan.with_draws:
                script.seed_generators(epoch)
            for batch in itertools.islice(setup.read(script, epoch), wanted - len(batches)):
                batches.append(batch)
                if done + len(batches) == stop:
                    checkpoint = epoch, script.save()
            if len(batches) == wanted:
                break
            # That was the epoch's last batch, so a script saves outside the loop.
            if done + len(batches) == stop:
                checkpoint = epoch + 1, script.save()
        return batches, checkpoint

    laws.resumes(run, stops, functools.partial(_expect_same, plan.with_draws))


def _expect_same(with_draws: bool, got: Batches, expected: Batches, resumed: str) -> None:
    items, expected_items = ([[row.item for row in batch] for batch in each] for each in (got, expected))
    laws.same_steps(items, expected_items, resumed)
    for row, unbroken in zip(itertools.chain(*got), itertools.chain(*expected), strict=True) if with_draws else ():
        other = [source.name for source, draw in row.draws.items() if draw != unbroken.draws.get(source)]
        expect(not other, f"{resumed}, item {row.item} comes in its place but with other draws from {', '.join(other)}")

"""What may keep a GPU idle, in sentences: a loader that is too slow, and the host's waits in a step."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterator

from audioref_conformance.engine.feeding import Split, workers_needed
from audioref_conformance.engine.figures import duration, number
from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.naming import count
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Process

_MOST_LINES = 8
# A loader without workers may take this share of a step.
_NEGLIGIBLE = 0.05


def starving(rank: Process, step_ms: float | None) -> Iterator[str]:
    if not step_ms:
        return
    loaders = {began.loader.number: began.loader for began in rank.of(e.PassBegan)}
    if not rank.has(e.BatchTimed):
        yield "No batch of a training DataLoader could be timed, so --step-ms has no answer."
    for key, group in itertools.groupby(rank.of(e.BatchTimed), lambda timed: timed.loader):
        timed, name = list(group), naming.loader(loaders[key])
        splits = [each.split for each in timed if each.split]
        if timed[-1].failure:
            yield f"--step-ms has no answer for {name}: on a CPU, in a worker's place, it raised {timed[-1].failure}."
        else:
            # The first batch pays for opening and importing things.
            mean = Split(*map(statistics.fmean, zip(*(splits[1:] or splits), strict=True)))
            yield _verdict(name, loaders[key].workers, mean, step_ms / 1000)


def _verdict(name: str, workers: int, split: Split, step: float) -> str:
    needed, words = workers_needed(split, step)
    # Without workers, nothing is loaded while the step runs.
    idle = max(split.main, split.worker / workers) - step if workers else split.main + split.worker
    if needed is None:
        return f"The GPU will starve: {name} {words}."
    if not workers and idle < _NEGLIGIBLE * step:
        goal = f"a {number(1000 * step)} ms step"
        return f"The GPU won't starve: {name} has no workers, but adds only {duration(idle)} to {goal}."
    if idle > 0:
        has = f"It has {workers or 'none'}, so each step waits about {duration(idle)}"
        return f"The GPU will starve: {name} {words}. {has}."
    return f"The GPU won't starve, given a core for each worker: {name} {words}. It has {workers}."


def host_waits(rank: Process) -> Iterator[str]:
    if not rank.has(e.Waited):
        return
    updates = sorted(_waits_of_plain_updates(rank), key=Counter.total)
    if not updates:
        yield "The host's waits for the GPU weren't counted: that takes two updates in a row within an epoch."
        return
    usual = updates[(len(updates) - 1) // 2]
    if not usual:
        yield "In a usual update, the host never waits for the GPU."
        return
    causes = [f"{times} for {cause}" for cause, times in usual.most_common(_MOST_LINES)]
    causes += [f"and the rest at {count(len(usual) - _MOST_LINES, 'other place')}"] * (len(usual) > _MOST_LINES)
    total = "once" if usual.total() == 1 else count(usual.total(), "time")
    yield "\n    ".join([f"In a usual update, the host waits for the GPU {total}:", *causes])


def _waits_of_plain_updates(rank: Process) -> list[Counter[str]]:
    """But for the first update, and those that follow a checkpoint, validation or the start of an epoch."""
    by_update: dict[int, Counter[str]] = {}
    left_out, is_plain = {1}, True
    for event in rank.events:
        if isinstance(event, e.Saved | e.PassBegan):
            is_plain = False
        elif isinstance(event, e.Waited):
            by_update.setdefault(event.update, Counter()).update(event.causes)
            left_out |= set() if is_plain else {event.update}
            is_plain = True
    return [causes for update, causes in by_update.items() if update not in left_out]

"""What a rehearsal saw, in sentences and as a timeline."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import CheckError
from audioref_conformance.engine.results import Lane, Seen
from audioref_conformance.kinds.run import codebooks, feeding, naming
from audioref_conformance.kinds.run.naming import Names, count
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch, Pass, Process, Rehearsal

_MOST_MARKS = 200


def seen(run: Rehearsal) -> Seen | None:
    """None if the recorder failed, which the results say."""
    try:
        first, names = run.first, Names(run.first)
        sentences = [*_course(run), *_models(names), *_optimizers(first, names), *_loaders(first)]
        for rank in first.ranks[:1]:
            sentences += [*codebooks.usage(rank), *feeding.host_waits(rank)]
            sentences += feeding.starving(rank, run.settings.step_ms)
        lanes = [_lane(rank, f"rank {rank.rank}", 0) for rank in first.ranks]
        if run.resumed and run.checkpoint:
            lanes += [_lane(rank, f"rank {rank.rank}, resumed", run.checkpoint.update) for rank in run.resumed.ranks]
        return Seen(sentences, lanes, _rates(run, names))
    except CheckError:
        return None


def _lane(rank: Process, label: str, start: int) -> Lane:
    def updates(events: Iterable[e.Event]) -> list[int]:
        numbers = sorted({start + event.update for event in events})
        return numbers[:: len(numbers) // _MOST_MARKS + 1]

    steps = [number for number in updates(rank.of(e.Progress)) if number > start]
    epochs, validations = (updates(each.began for each in passes) for passes in (rank.epochs, rank.validations))
    return Lane(label, steps, epochs, validations, updates(rank.of(e.Saved)), [start] * rank.launch.orders.resumed)


def _rates(run: Rehearsal, names: Names) -> dict[str, Any] | None:
    series: defaultdict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
    for launch in filter(None, (run.first, run.resumed)):
        start = run.checkpoint.update if run.checkpoint and launch.orders.resumed else 0
        for step in (
            step for rank in launch.ranks[:1] for step in rank.of(e.Step) if step.optimizer in names.optimizers
        ):
            numbers, rates = series[names.optimizer(step.optimizer) + ", resumed" * launch.orders.resumed]
            numbers.append(start + step.number)
            rates.append(step.rates[0])
    return Chart("Learning rates", series, "step", "rate").to_json() if series else None


def _course(run: Rehearsal) -> Iterator[str]:
    first, settings = run.first, run.settings
    devices = {"simulated": count(settings.gpus, "simulated GPU"), "cuda": "the real GPUs", "cpu": "the CPU"}
    seen = [
        count(first.updates, "update"),
        count(max((len(epochs) for rank in first.ranks for epochs in rank.streams.values()), default=0), "epoch"),
        count(
            max((len(rank.validations or rank.validations_by_hand) for rank in first.ranks), default=0), "validation"
        ),
        count(len(first.checkpoints), "checkpoint"),
    ]
    yield (
        f"The first launch had {count(len(first.ranks), 'rank')} on {devices[settings.device]}, and "
        f"showed {naming.listed(seen)}."
    )
    if run.resumed and run.checkpoint:
        updates = count(run.resumed.updates, "update")
        yield f"The second launch got the files as they were after update {run.checkpoint.update}, and took {updates}."
    if run.uneven:
        yield "The ranks have unequal shares, so another launch tried how they end an epoch."
    if not first.orders.cuts:
        yield "The script raised when its passes were cut short, so they were left whole."


def _models(names: Names) -> Iterator[str]:
    for root in (name for name in names.modules if "." not in name):
        size = sum(math.prod(shape) for name, shape in names.shapes.items() if name.startswith(f"{root}."))
        if size:
            yield f"The model {names.module(root)} has {count(size, 'parameter')}."


def _optimizers(launch: Launch, names: Names) -> Iterator[str]:
    steps = {each.optimizer: each.steps for rank in launch.ranks[:1] for each in rank.of(e.Weights)}
    for key, number in steps.items():
        held = names.parameters(names.optimizers[key].parameters)
        yield f"{_capital(names.optimizer(key))} took {count(number, 'step')}, on {held}."


def _loaders(launch: Launch) -> Iterator[str]:
    for rank in launch.ranks[:1]:
        for use, passes in (("Training", rank.epochs), ("Validation", rank.validations)):
            by_loader = {(each.loader.line, each.loader.dataset, each.loader.items): each for each in reversed(passes)}
            yield from (f"{use} read {naming.loader(each.loader)}: {_size(each)}." for each in by_loader.values())


def _size(each: Pass) -> str:
    facts = each.loader
    items = "a stream" if facts.items is None else count(facts.items, "item")
    batches = f", in {count(facts.batches, 'batch')} a rank" if facts.batches else ""
    return f"{items}{batches}, with {count(facts.workers, 'worker')}"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]

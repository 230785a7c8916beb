"""Builds a subject's dataset over a corpus and reads it, by index or as a stream."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import IterableDataset

from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.data.file_items.first_look import ItemFormat, find_format
from audioref_conformance.kinds.data.file_items.rows import Fields, FileRow
from audioref_conformance.kinds.toolkit import AdapterError, brief
from audioref_conformance.traces.cache import remembered
from audioref_conformance.traces.corpus.files import Corpus, Take, corpus_of, even_takes, other_rates

FILES = 12
# Draws with replacement miss one of the files with a chance of 12 · (11/12)^240, which is 1e-8.
MANY_READS = 240
_END = object()


def build(trial: DatasetTrial, paths: list[str]) -> Any:
    """Always from the same global seeds, so that two builds that shuffle their files agree."""
    trial.seed_global_rngs(trial.seed)
    dataset = trial.call(paths)
    if isinstance(dataset, str | bytes) or not (isinstance(dataset, Iterable) or hasattr(dataset, "__getitem__")):
        raise AdapterError(f"the adapter returned {brief(dataset)}, which can be neither indexed nor iterated")
    return dataset


def is_indexed(dataset: Any) -> bool:
    # Some streams have a __getitem__ that picks a column, or that they only inherit.
    return hasattr(dataset, "__getitem__") and isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)


def items(dataset: Any, indices: Iterable[int] | None = None) -> Iterator[Any]:
    """Those at ``indices``, or else all from the first on. By index, it can go on after one has raised."""
    if indices is None and not is_indexed(dataset):
        return iter(dataset)
    return map(dataset.__getitem__, range(len(dataset)) if indices is None else indices)


def wander(dataset: Any) -> Iterator[Any]:
    """Items without end: by index in a random order, or from a stream pass after pass."""
    if is_indexed(dataset):
        rng, size = random.Random(0), len(dataset)
        rounds = (rng.sample(range(size), min(size, 1000)) for _ in itertools.count())
        return items(dataset, itertools.chain.from_iterable(rounds) if size else ())
    return _passes(dataset)


def _passes(dataset: Any) -> Iterator[Any]:
    is_empty = False
    while not is_empty:
        is_empty = True
        for item in dataset:
            is_empty = False
            yield item


def collect(trial: DatasetTrial, stream: Iterable[Any], most: int) -> list[Any]:
    """At most ``most`` items, each of which restarts the clock."""
    collected, stream = [], trial.enter(iter, stream)
    for number in range(1, most + 1):
        with trial.during(f"read {number}"):
            if (item := trial.enter(next, stream, _END)) is _END:
                break
        collected.append(item)
    return collected


@remembered
def item_format(trial: DatasetTrial) -> ItemFormat:
    def sample(corpus: Corpus) -> list[Any]:
        return collect(trial, items(build(trial, corpus.paths)), FILES)

    traits = trial.traits
    return find_format(trial, sample, FILES, Fields(False, traits.audio, traits.name, features=traits.features))


def usual_corpus(trial: DatasetTrial) -> Corpus:
    return corpus_of(trial, even_takes(FILES, item_format(trial).samples))


@dataclass
class Pass:
    """What came of reading a dataset.

    Attributes:
        rows: One for each item, in the order read; None for an item that is None, or that raised.
        is_whole: Whether the dataset ended before the reading did.
        errors: What it raised, if it was allowed to refuse.
    """

    corpus: Corpus
    items: list[Any] = field(default_factory=list)
    rows: list[FileRow | None] = field(default_factory=list)
    is_whole: bool = False
    errors: list[Exception] = field(default_factory=list)

    @property
    def read(self) -> list[FileRow]:
        return [row for row in self.rows if row is not None]

    @property
    def recordings(self) -> list[int | None]:
        return [row.item if row else None for row in self.rows]


def read(trial: DatasetTrial, corpus: Corpus, stream: Iterator[Any], most: int, may_refuse: bool = False) -> Pass:
    """At most ``most`` items of ``stream``."""
    fields, seen = item_format(trial).fields, Pass(corpus)
    while len(seen.rows) < most:
        with trial.during(f"read {len(seen.rows) + 1}"):
            try:
                item = trial.enter(next, stream, _END)
            except Exception as error:
                if not may_refuse:
                    raise
                item = None
                seen.errors.append(error)
        if item is _END:
            # A stream that has raised may have ended there.
            seen.is_whole = not seen.errors
            break
        seen.items.append(item)
        seen.rows.append(next(iter(fields.rows(corpus, item, keep=True)), None))
    return seen


@remembered
def usual_pass(trial: DatasetTrial) -> Pass:
    """From the first item on, with room for a few items of each file."""
    corpus = usual_corpus(trial)
    return read(trial, corpus, items(build(trial, corpus.paths)), 4 * FILES)


@remembered
def wandering_pass(trial: DatasetTrial) -> Pass:
    """Each file about four times, out of order."""
    corpus = usual_corpus(trial)
    return read(trial, corpus, wander(build(trial, corpus.paths)), 4 * FILES)


@remembered
def unusual_pass(trial: DatasetTrial, corpus: Corpus, seed: int = 0) -> Pass:
    """Over files that a sound dataset may refuse, when it is built or when they are read."""
    try:
        dataset = build(trial, corpus.paths)
        trial.seed_global_rngs(trial.seed + seed)
        # From all over a dataset that has more items than will be read.
        stream = wander(dataset) if is_indexed(dataset) and len(dataset) > 6 * len(corpus) else items(dataset)
    except Exception as error:
        return Pass(corpus, errors=[error])
    return read(trial, corpus, stream, 6 * len(corpus), may_refuse=True)


def among_usual(trial: DatasetTrial, *takes: Take) -> Corpus:
    """``takes`` after two usual files, on which code that skips or retries can fall back."""
    return corpus_of(trial, [*even_takes(2, item_format(trial).samples), *takes])


def mixed_rates(trial: DatasetTrial, swapped: bool = False) -> Corpus:
    """Files at several rates. The first two, which may decide what a dataset keeps for the rest, can be swapped."""
    others = other_rates(trial.traits.sample_rate)
    rates = [*others, None, *others[:1], None]
    takes = [Take(number, item_format(trial).samples, rate) for number, rate in enumerate(rates)]
    return corpus_of(trial, [*takes[1::-1], *takes[2:]] if swapped else takes)


def short_file(trial: DatasetTrial) -> Take:
    """Under half of a crop, or of what it pads to, unless its files are never so short."""
    samples = min((item_format(trial).crop or item_format(trial).samples) * 2 // 5, trial.traits.sample_rate // 2)
    return Take(2, max(samples + 1, math.ceil(trial.traits.shortest * trial.traits.sample_rate)))


def refusal(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"

"""The random draws that are made for the items."""

import itertools
from collections.abc import Iterator
from typing import Any

from hypothesis import assume

from audioref_conformance import laws
from audioref_conformance.kinds.data.loader.contract import KIND
from audioref_conformance.kinds.data.loader.items import Row
from audioref_conformance.kinds.data.loader.layouts import layouts, observe, setup_of, sharded_layouts
from audioref_conformance.kinds.data.loader.runs import (
    Epoch,
    all_rows,
)
from audioref_conformance.kinds.data.loader.traits import LoaderTrial


def _streams(epoch: Epoch) -> dict[str, list[Row]]:
    """Two workers take turns, so the first even and the first odd batches are each one worker's."""
    steps = -(-laws.FEWEST_DRAWS // max(1, len(epoch[0]))) if epoch else 0
    return {parity: all_rows(epoch[turn::2][:steps]) for turn, parity in enumerate(("even", "odd"))}


def _stream_pairs(ranks: list[list[Epoch]], differ_in: str) -> Iterator[tuple[str, list[Row], list[Row]]]:
    """Pairs whose widest difference is their ``rank``, their ``epoch`` or their ``worker``."""
    streams = [
        ({"rank": rank, "epoch": epoch, "worker": parity}, rows)
        for rank, epochs in enumerate(ranks)
        for epoch, batches in enumerate(epochs)
        for parity, rows in _streams(batches).items()
    ]
    for (place, rows), (other_place, other_rows) in itertools.combinations(streams, 2):
        if next(name for name in place if place[name] != other_place[name]) == differ_in:
            names = (
                "the {worker} batches of rank {rank} in epoch {epoch}".format(**each) for each in (place, other_place)
            )
            yield " and ".join(names), rows, other_rows


def _expect_distinct(pairs: list[tuple[str, list[Row], list[Row]]]) -> None:
    def drawn(rows: list[Row], source: str) -> list[float]:
        return [row.draws[source] for row in rows if source in row.draws]

    sources = dict.fromkeys(source for _, rows, _ in pairs for row in rows for source in row.draws)
    assume(sources)
    for source in sources:
        laws.distinct_draws(
            [(what, drawn(rows, source), drawn(others, source)) for what, rows, others in pairs], source
        )


@KIND.must(pinned=layouts)
def distinct_randomness(trial: LoaderTrial, **layout: Any) -> None:
    """A rank's workers don't repeat one another's random draws, nor one batch another's.

    Augmentation and crops come in identical copies, so the model sees a fraction of the variety that was intended.
    """
    _expect_distinct(list(_stream_pairs(observe(trial, setup_of(trial, **layout)), "worker")))


@KIND.must(pinned=layouts)
def distinct_epochs(trial: LoaderTrial, **layout: Any) -> None:
    """An epoch doesn't repeat an earlier one's random draws, in the same order or for the same items.

    Every epoch has the same crops and augmentation, so the model learns them by heart.
    """
    ranks = observe(trial, setup_of(trial, **layout))
    first, second = ({row.item: row for epochs in ranks for row in all_rows(epochs[epoch])} for epoch in (0, 1))
    both = sorted(first.keys() & second.keys())
    by_item = "each item's epochs 0 and 1", [first[item] for item in both], [second[item] for item in both]
    _expect_distinct([*_stream_pairs(ranks, "epoch"), by_item])


@KIND.must(pinned=sharded_layouts)
def distinct_ranks(trial: LoaderTrial, **layout: Any) -> None:
    """A rank doesn't repeat another's random draws, of the same epoch or of another.

    All GPUs get the same crops, noise and augmentation settings, step for step.
    """
    _expect_distinct(list(_stream_pairs(observe(trial, setup_of(trial, **layout)), "rank")))

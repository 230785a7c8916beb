"""Laws on random draws: they don't repeat, and they spread over the rows of a batch and over a recording."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import Skipped, Violation
from audioref_conformance.expectations import brief, expect
from audioref_conformance.laws.wording import Wording
from audioref_conformance.traces import Epoch, Row, Source, Trace

DISTINCT_WORKERS = Wording(
    "A rank's workers don't repeat one another's random draws, nor one batch another's.",
    "Crops and augmentation come in identical copies, so the model sees a fraction of the variety that was intended.",
)
DISTINCT_RANKS = Wording(
    "A rank doesn't repeat another's random draws, of the same epoch or of another.",
    "All GPUs get the same crops, noise and augmentation settings, step for step.",
)
DISTINCT_EPOCHS = Wording(
    "An epoch doesn't repeat an earlier one's random draws, in the same order or for the same items.",
    "Every epoch has the same crops and augmentation, so the model learns them by heart.",
)
DISTINCT_ROWS = Wording(
    "The rows of a batch each get their own random draws.",
    "Every row of a batch has the same noise level, crop or mask, so a step sees one setting and not many.",
)
DRAWS_IGNORE_PLACE = Wording(
    "A row's random draws don't follow from its place in the batch.",
    "A generator that starts anew for each batch gives only as many settings as a batch has rows, for the whole run.",
)

FEWEST_DRAWS = 8
# Draws repeat if chance would make them agree less often than this. A run compares fewer than 10,000 pairs.
_CHANCE = 1e-10
_MOST_BATCHES = 32
_NO_DRAW = -1e300
# Of so many fair offsets, none falls in a given tenth of the range with a chance of 0.9^160, which is 5e-8.
FEWEST_OFFSETS = 160
NEAR_AN_END = 0.1

_TOO_FEW_ROWS = "too few rows of a batch have a random draw to tell whether they spread"

Draws = Sequence[Sequence[float | None]]
Batches = Sequence[Sequence[Row]]
# What two streams of batches are, and the two.
Pair = tuple[str, Batches, Batches]


def workers_draw_apart(trace: Trace) -> None:
    """``DISTINCT_WORKERS``. With fewer than two workers, the even batches are compared with the odd ones."""
    _expect_no_repeat(trace, _pairs(trace, "worker", max(2, trace.workers)))


def ranks_draw_apart(trace: Trace) -> None:
    """``DISTINCT_RANKS``."""
    _expect_no_repeat(trace, _pairs(trace, "rank", trace.workers))


def epochs_draw_apart(trace: Trace) -> None:
    """``DISTINCT_EPOCHS``."""
    pairs = list(_pairs(trace, "epoch", trace.workers))
    if len(trace.epochs) > 1:
        first, second = ({row.item: row for epoch in ranks for row in epoch.rows} for ranks in trace.epochs[:2])
        both = [item for item in first if item is not None and item in second]
        early, late = ([[rows[item]] for item in both] for rows in (first, second))
        pairs.append(("each item's epochs 0 and 1", early, late))
    _expect_no_repeat(trace, pairs)


def _sources(trace: Trace) -> list[Source]:
    return list(dict.fromkeys(source for row in trace.rows for source in row.draws))


def _pairs(trace: Trace, differing: str, turns: int) -> Iterator[Pair]:
    """The streams of batches whose widest difference is their rank, their epoch or their worker."""
    streams = {
        (rank, number, turn): share.batches
        for rank, epochs in enumerate(trace.ranks)
        for number, epoch in enumerate(epochs)
        for turn, share in enumerate(Epoch(epoch.batches[: _MOST_BATCHES * max(1, turns)]).by_worker(turns))
    }

    def name(rank: int, epoch: int, turn: int) -> str:
        part = f"worker {turn} of " if trace.workers > 1 else f"the {('even', 'odd')[turn]} batches of " * (turns > 1)
        return f"{part}rank {rank} in epoch {epoch}"

    axis = ("rank", "epoch", "worker").index(differing)
    # A short epoch proves little by itself, so streams that differ in nothing else are also joined end to end.
    joined: dict[tuple[int, int], list[tuple[Sequence[Row], Sequence[Row]]]] = {}
    for one, other in itertools.combinations(streams, 2):
        if one[:axis] == other[:axis] and one[axis] != other[axis]:
            yield f"{name(*one)} and {name(*other)}", streams[one], streams[other]
            if one[axis + 1 :] == other[axis + 1 :]:
                batches = zip(streams[one], streams[other], strict=False)
                joined.setdefault((one[axis], other[axis]), []).extend((a, b) for a, b in batches if len(a) == len(b))
    for (first, second), both in joined.items():
        yield f"{differing}s {first} and {second}", [a for a, _ in both], [b for _, b in both]


def _expect_no_repeat(trace: Trace, pairs: Iterable[Pair]) -> None:
    compared = False
    for (what, *streams), source in itertools.product(pairs, _sources(trace)):
        one, other = ([[row.draws.get(source, _NO_DRAW) for row in batch] for batch in each] for each in streams)
        draws, other_draws = (list(itertools.chain(*batches)) for batches in (one, other))
        compared = compared or _chance(draws[: len(other_draws)], source) < _CHANCE
        row_by_row = _agreeing([[draw] for draw in draws], [[draw] for draw in other_draws], source)
        # What is measured of a draw may depend on the item, so there a few agreeing rows say less than they seem to.
        items, other_items = ([row.item for batch in each for row in batch] for each in streams)
        if not source.values and items == other_items and len(row_by_row) < len(draws):
            continue
        # A collater may sort its rows, and then any order of a batch's draws would have agreed.
        for agreeing in (row_by_row, _agreeing(one, other, source)):
            orders = sum(math.lgamma(len(batch) + 1) for batch in agreeing)
            if _chance(list(itertools.chain(*agreeing)), source, orders) < _CHANCE:
                sides = {"the one": draws, "the other": other_draws}
                series = {side: [draw for draw in values if draw != _NO_DRAW] for side, values in sides.items()}
                chart = Chart(what, series, "row", "draw", "points")
                raise Violation(f"{what} get the same draws from {source.name}", chart)
    if not compared:
        raise Skipped("it makes too few random draws that can be measured to tell a repeat from chance")


def _agreeing(one: list[list[float]], other: list[list[float]], source: Source) -> list[list[float]]:
    """The first batches of ``one``, for as long as those of ``other`` hold the same draws."""
    for count, (draws, others) in enumerate(zip(one, other, strict=False)):
        gaps = (abs(a - b) for a, b in zip(sorted(draws), sorted(others), strict=True))
        if len(draws) != len(others) or max(gaps, default=0) > source.error:
            return one[:count]
    return one[: len(other)]


def _chance(draws: list[float], source: Source, log_orders: float = 0) -> float:
    """At most how likely fair draws are to give ``draws``, in any of ``exp(log_orders)`` orders."""
    values = np.array(draws[:512])
    if source.values:
        log_chance = -math.log(source.values) * sum(draw != _NO_DRAW for draw in draws)
    elif len(np.unique(values // source.error if source.error else values)) < FEWEST_DRAWS:
        return 1  # A few settings may take turns by design.
    else:
        # No distribution makes them likelier than their own does.
        log_chance = float(np.log((abs(values[:, None] - values) <= source.error).mean(1)).sum())
    return math.exp(min(0, log_chance + log_orders))


def distinct_draws(pairs: Iterable[tuple[str, Sequence[float], Sequence[float]]], source: str) -> None:
    """In each of ``pairs``, ``(what the two are, draws, other draws)``, the two streams drew differently.

    Streams are cut to the shorter and sorted, since a collater may sort its rows. Pairs with fewer than 8 draws are
    passed over, and the law is skipped if all are. Where a draw has at least 100 equally likely values, a fair pair
    agrees with a chance below 8!/100⁸, or 4e-12. ``source`` names what was drawn from: "NumPy's generator".
    """
    compared = False
    for what, draws, other_draws in pairs:
        count = min(len(draws), len(other_draws))
        if count >= FEWEST_DRAWS:
            compared = True
            expect(sorted(draws[:count]) != sorted(other_draws[:count]), f"{what} get the same draws from {source}")
    if not compared:
        raise Skipped(f"no two streams have the {FEWEST_DRAWS} draws that it takes to tell a repeat from chance")


def for_each_source(law: Callable[[Draws, str], None], trace: Trace) -> None:
    """One of the two laws below, on a trace. It is skipped only if no source has enough draws."""
    judged = False
    # Rows of one item may share what was drawn for it.
    batches = [{id(row) if row.item is None else row.item: row for row in batch}.values() for batch in trace.batches]
    for source in _sources(trace):
        with contextlib.suppress(Skipped):
            law([[row.draws.get(source) for row in batch] for batch in batches], source.name)
            judged = True
    if not judged:
        raise Skipped(_TOO_FEW_ROWS)


def distinct_rows(batches: Draws, source: str) -> None:
    """``DISTINCT_ROWS``. ``batches`` holds a number for each row: a measurement of its draw, a hash of it, or None."""
    if _keep_together(batches):
        found = f"the rows of a batch all get one draw from {source}, such as {_fullest(batches)}"
        raise Violation(found, _draws_chart(batches))


def draws_ignore_place(batches: Draws, source: str) -> None:
    """``DRAWS_IGNORE_PLACE``, on ``batches`` as for ``distinct_rows``."""
    if _keep_together(list(itertools.zip_longest(*batches))):
        found = f"every batch gets the same draws from {source}, row for row: {_fullest(batches)}"
        raise Violation(found, _draws_chart(batches))


def _keep_together(draws_by_group: Draws) -> bool:
    """Whether each group's draws lie close together, while the groups lie apart. Fair draws do so once in 1e10 runs."""
    groups = [group for group in map(_drawn, draws_by_group) if len(group) > 1]
    if sum(len(group) - 1 for group in groups) < 3 * FEWEST_DRAWS:
        raise Skipped(_TOO_FEW_ROWS)
    draws, width = np.concatenate(groups), max(max(group) - min(group) for group in groups)
    chance = math.prod(float((abs(draws - group[0]) <= width).mean()) ** (len(group) - 1) for group in groups)
    # The width is the one that suits these draws, out of as many as there are pairs of them.
    return 8 * width < np.ptp(draws) and chance * len(draws) ** 2 < _CHANCE


def _drawn(draws: Iterable[float | None]) -> list[float]:
    return [draw for draw in draws if draw is not None]


def _fullest(batches: Draws) -> str:
    return brief([round(draw, 2) for draw in max(map(_drawn, batches), key=len)])


def _draws_chart(batches: Draws) -> Chart:
    series = {f"row {place}": _drawn(draws) for place, draws in enumerate(itertools.zip_longest(*batches))}
    return Chart("Draws by batch", series, "batch", "draw", "points")


def offsets_reach_all(offsets: Iterable[float], last: float, what: str, step: float = 0) -> None:
    """Of random offsets from 0 to ``last``, some fall in the first tenth and some in the last.

    Args:
        offsets: Pass a generator: it is read only until both ends are reached, and for at most 160 offsets.
        what: What the offsets lead into: "the noise".
        step: How far short of an end offsets on a grid may stop.
    """
    seen, near = [], NEAR_AN_END * last + step
    for offset in itertools.islice(offsets, FEWEST_OFFSETS):
        seen.append(offset)
        if min(seen) <= near and max(seen) >= last - near:
            return
    if len(seen) < FEWEST_OFFSETS:
        raise Skipped(f"it takes {FEWEST_OFFSETS} offsets to tell that part of {what} is never reached")
    raise Violation(
        f"{len(seen)} random stretches of {what} all begin between samples {min(seen):.0f} and {max(seen):.0f}, "
        f"though they could begin anywhere from 0 to {last:.0f}",
        Chart("Where they begin", {"offsets": seen, "last possible": [last] * len(seen)}, "draw", "sample", "points"),
    )

"""Laws on the order of the items, within an epoch and from one epoch to the next."""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import NotApplicable, Skipped, Violation
from audioref_conformance.expectations import brief
from audioref_conformance.laws.shares import items_by_rank
from audioref_conformance.laws.wording import Wording
from audioref_conformance.traces import Epoch, Trace

CORRELATED_EPOCHS = 24
# A shuffle buffer that holds a sixth of the items leaves 0.6 of a frozen order.
STRONG_CORRELATION = 0.5

RESHUFFLES = Wording(
    "Each epoch has an order of its own, on every rank.",
    "The model meets the same batches in the same order for ever, and with `drop_last` never sees the same last items.",
)
DECORRELATES = Wording(
    "An item's place in one epoch doesn't predict its place in all later ones. It fails only if "
    f"{CORRELATED_EPOCHS - 1} epochs in a row have a correlation of {STRONG_CORRELATION} or more with the first, which "
    "for a fair shuffle of even two shards happens less than once in a million runs.",
    "A frozen order of shards hides behind a shuffle buffer: each epoch meets the speakers in the same order.",
)
RESHARDS = Wording(
    "A rank is dealt other items in a later epoch: the data is shuffled before it is sharded.",
    "Items on different ranks never share a batch, and each rank's batch statistics are those of one fixed subset.",
)
ORDERED = Wording(
    "Without shuffling, each rank reads its items in the dataset's order, in every epoch. Padding may repeat items.",
    "Outputs that are matched to their files by position get the wrong names, and a corpus that is sorted by length "
    "is batched with much padding.",
)


def epochs_reshuffle(trace: Trace) -> None:
    """``RESHUFFLES``. A few shards come in the same order by chance, so there it is skipped short of 24 epochs."""
    if len(trace.epochs) < 2:
        raise Skipped("it takes two epochs to compare their orders")
    for rank, epochs in enumerate(trace.ranks):
        # Epochs that never end were cut off at different lengths.
        length = None if trace.ended else min(len(epoch.batches) for epoch in epochs)
        orders = [Epoch(epoch.batches[:length]).items for epoch in epochs]
        if trace.of_sampler or is_finely_shuffled(epochs[0]):
            reshuffles(orders, f"rank {rank}'s epoch")
        # The first epoch may differ from the rest, as where workers persist.
        elif orders[-1] == orders[-2] and orders[1:].count(orders[-1]) == len(orders) - 1:
            if trace.is_stream and trace.readers > 1 and all(map(is_one_shard, trace.shares(1))):
                continue
            if len(orders) < CORRELATED_EPOCHS:
                raise Skipped("a shuffle of a few shards may repeat by chance")
            found = f"rank {rank}'s epochs 1 to {len(orders) - 1} all have the same order: {brief(orders[1])}"
            raise Violation(found, _orders_chart(orders, "epoch"))


def epochs_decorrelate(trace: Trace) -> None:
    """``DECORRELATES``, on each rank."""
    for rank, epochs in enumerate(trace.ranks):
        decorrelates((epoch.items for epoch in epochs), f"rank {rank}'s epoch")


def epochs_reshard(trace: Trace) -> None:
    """``RESHARDS``. In a loader's short epochs, a rank keeps an item that no other reads, as in a dropped tail."""
    if trace.of_sampler:
        return reshards((epoch.items for epoch in trace.ranks[0]), "rank 0's epoch")
    first = trace.ranks[0][0].items
    elsewhere = ({item for epoch in others for item in epoch.items} - set(own.items) for own, *others in trace.epochs)
    reshards(([item for item in first if item not in gone] for gone in elsewhere), "rank 0's epoch")


def is_finely_shuffled(epoch: Epoch) -> bool:
    """Whether so many units were shuffled that chance never repeats the order: 12 units have 5e8 orders.

    In the dataset's order, or by whole shards, the items of a batch lie a few fixed steps apart.
    """
    steps = {late - early for batch in epoch.item_batches for early, late in itertools.pairwise(batch)}
    return len(steps) >= 8 or _ascending_streams(epoch.items) >= 12


def is_one_shard(items: Sequence[int]) -> bool:
    """Whether ``items`` go through the dataset in equal steps, which leaves a shuffle of shards nothing to do."""
    return len({late - early for early, late in itertools.pairwise(items)}) <= 1


def reshuffles(orders: Sequence[Sequence[object]], unit: str = "epoch") -> None:
    """No two of ``orders`` are the same. The caller makes them long enough that fair shuffles never agree."""
    for (first, early), (second, late) in itertools.combinations(enumerate(orders), 2):
        if early == late:
            found = f"{unit} {second} repeats the order of {unit} {first}: {brief(late)}"
            raise Violation(found, _orders_chart(orders, unit))


def _orders_chart(orders: Sequence[Sequence[Any]], unit: str) -> Chart | None:
    if not all(isinstance(item, int) for order in orders for item in order):
        return None
    series = {f"{unit} {number}": order for number, order in enumerate(orders[:3])}
    return Chart("The order of the items", series, "position", "item", "points")


def decorrelates(
    orders: Iterable[Sequence[Hashable]],
    unit: str = "epoch",
    sort_keys: Mapping[str, Callable[[Any], float]] | None = None,
    strong: float = STRONG_CORRELATION,
) -> None:
    """An item's place in the first of ``orders`` doesn't predict its place in all of the next 23.

    A fair shuffle of two or more units (items, batches, shards, buckets) is as likely to give them in one order as in
    the reverse, and at most one of those two is strongly correlated with the first epoch, unless a single unit holds
    over 75% of the items. So whatever happens within the units, the false-alarm rate is at most 2⁻²³, or 1.2e-7.

    Args:
        orders: One rank's items in each epoch, of which there should be many more than a shuffle buffer holds. Pass
            a generator: it is read only until an epoch differs, which is usually the second.
        sort_keys: What an order may follow on purpose, by name: ``{"the items' lengths": length_of}``. If it follows
            one of them, upwards or downwards, the law is not applicable.
        strong: The correlation that counts as strong.
    """
    epochs = iter(orders)
    first = last = next(epochs)
    correlations = []
    for last in itertools.islice(epochs, CORRELATED_EPOCHS - 1):
        places = {item: place for place, item in enumerate(last)}
        both = [(place, places[item]) for place, item in enumerate(first) if item in places]
        # A rank that is dealt other items has a new epoch, wherever they come.
        if len(both) < 0.9 * len(first) or correlation(both) < strong:
            return
        correlations.append(correlation(both))
    if len(correlations) < CORRELATED_EPOCHS - 1:
        raise Skipped(f"it takes {CORRELATED_EPOCHS} orders to tell a frozen shuffle from chance")
    for name, key in (sort_keys or {}).items():
        if abs(correlation(list(enumerate(map(key, first))))) >= strong:
            raise NotApplicable(f"it shuffles only locally, and otherwise follows {name}")
    series = {"items": ([early for early, _ in both], [late for _, late in both])}
    raise Violation(
        f"an item's place in {unit} 0 predicts its place in each of the next {len(correlations)}, with a correlation "
        f"of {min(correlations):.2f} or more: the first begins {brief(list(first))} and the last {brief(list(last))}",
        Chart("Where each item comes", series, x_label="first epoch", y_label="last epoch", style="points"),
    )


def reshards(shares: Iterable[Sequence[Hashable]], unit: str = "epoch") -> None:
    """A rank isn't dealt the same items, but for a tenth, in all of 24 epochs. ``shares`` holds its items in each.

    In a fair deal another rank is as likely to get them, so the false-alarm rate is at most 2⁻²³, even with two shards.
    Pass a generator: it is read only until an epoch differs.
    """
    epochs = iter(shares)
    first, count = set(next(epochs)), 1
    for later in itertools.islice(epochs, CORRELATED_EPOCHS - 1):
        if not first or len(first.intersection(later)) < 0.9 * len(first):
            return
        count += 1
    if count < CORRELATED_EPOCHS:
        raise Skipped(f"it takes {CORRELATED_EPOCHS} orders to tell a fixed share from chance")
    raise Violation(f"the items of {unit} 0 come again in each of the next {count - 1}: {brief(list(first))}")


def ordered(shares: Sequence[Sequence[int]], padded: bool = False, streams: int = 1, note: str = "") -> None:
    """Each rank reads its items, given as their places in the dataset, in ascending order.

    Args:
        padded: Whether items may be repeated to fill the tail. Those that come twice may then come anywhere.
        streams: How many ascending streams a rank may interleave, as workers that each read their own shards do.
    """
    counts = Counter(itertools.chain(*shares))
    for rank, share in enumerate(shares):
        if _ascending_streams(item for item in share if not (padded and counts[item] > 1)) > streams:
            found = f"rank {rank} yields {brief(list(share))}, which is not the dataset's order"
            raise Violation(f"{found}, {note}" if note else found, items_by_rank(shares))


def _ascending_streams(items: Iterable[int]) -> int:
    """The fewest ascending streams that, interleaved, give ``items``."""
    ends: list[int] = []  # The last item of each, ascending.
    for item in items:
        if behind := bisect.bisect_right(ends, item):
            ends[behind - 1] = item
        else:
            ends.insert(0, item)
    return len(ends)


def correlation(points: Sequence[tuple[float, float]]) -> float:
    """Pearson's, or 0 if either coordinate is constant."""
    coordinates = np.array(points, dtype=np.float64).T
    return np.asarray(np.corrcoef(coordinates)).item(1) if len(points) and coordinates.std(axis=1).all() else 0.0

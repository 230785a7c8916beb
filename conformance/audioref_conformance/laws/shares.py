"""Laws on who reads what. *Shares* are the ids of the items that each rank read in one epoch, in rank order."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import Skipped, Violation
from audioref_conformance.expectations import brief, expect
from audioref_conformance.laws.wording import Wording
from audioref_conformance.traces import Epoch, Trace

Shares = Sequence[Sequence[Hashable]]

DISJOINT = Wording(
    "Within an epoch no item is read twice, by one rank or worker or by two, beyond what a padded tail needs.",
    "Repeated items weigh double, and ranks that share items compute the same gradients, so more GPUs buy less data "
    "than they seem to.",
)
COVERS = Wording(
    "In an epoch the ranks together read every item, but for what a dropped tail leaves out.",
    "The model never trains on the missing items, and an evaluation scores another set than it claims to.",
)
EQUAL_STEPS = Wording(
    "Every rank takes the same number of steps in an epoch.",
    "Ranks that take different numbers of steps hang in the last all-reduce.",
)
RANKS_DIFFER = Wording(
    "Where items repeat on purpose, the ranks still don't all read the same items in the same order.",
    "A weighted sampler with one seed and no sharding gives every GPU the same batch, so eight train as one.",
)

# Two fair draws of so many items, out of 47 or more, agree with a chance of 1e-20.
_TELLING_ITEMS = 12


class Tail(NamedTuple):
    """How much an epoch may repeat, or leave out, where the ranks don't divide the items.

    Attributes:
        reason: Where that comes from. It ends a finding, after "where".
        weigh: How items count towards ``allowed``.
    """

    allowed: float
    reason: str
    weigh: Callable[[list[Any]], float] = len


def epochs_are_disjoint(trace: Trace, tail: Tail | None = None) -> None:
    """``DISJOINT``. By default, each reader's share may be padded to whole shards and batches."""
    allowed, reason, weigh = tail or usual_tail(trace, padded=True)
    for number, ranks in enumerate(trace.epochs, trace.first_epoch):
        disjoint([epoch.items for epoch in ranks], allowed, weigh, f"in epoch {number}, where {reason}")


def epochs_cover(trace: Trace, tail: Tail | None = None) -> None:
    """``COVERS``, in the epochs that ended. By default, each reader's share may be cut to whole shards and batches."""
    allowed, reason, weigh = tail or usual_tail(trace, padded=False)
    for number, ranks in _ended_epochs(trace):
        covers([epoch.items for epoch in ranks], trace.items, allowed, weigh, f"in epoch {number}, where {reason}")


def epochs_have_equal_steps(trace: Trace) -> None:
    """``EQUAL_STEPS``, in the epochs that ended."""
    for number, ranks in _ended_epochs(trace):
        equal_steps(
            [epoch.batches for epoch in ranks], f"{'steps' if trace.of_sampler else 'batches'} in epoch {number}"
        )


def readers_differ(trace: Trace) -> None:
    """``RANKS_DIFFER``, for workers too."""
    shares = {
        (rank, worker): [row.item for row in share.rows]
        for rank, epoch in enumerate(trace.epochs[0])
        for worker, share in enumerate(epoch.by_worker(trace.workers))
    }
    telling = {reader: items for reader, items in shares.items() if trace.of_sampler or _is_telling(items)}
    if len(telling) < 2:
        raise Skipped("no two ranks or workers read enough different items to tell a repeat from chance")
    for one, other in itertools.combinations(telling, 2):
        # Over an indexed dataset, repeated augmentation gives some ranks copies of the same items, but not all.
        is_meant = not trace.is_stream and one[0] != other[0] and other[0] - one[0] < len(trace.ranks) - 1
        common = min(len(telling[one]), len(telling[other])) or None
        if not is_meant and telling[one][:common] == telling[other][:common]:
            names = (f"rank {rank}" + f"'s worker {worker}" * (trace.workers > 1) for rank, worker in (one, other))
            raise Violation(f"{' and '.join(names)} read the same items in the same order: {brief(telling[one])}")


def _is_telling(items: list[Any]) -> bool:
    """Readers that share out the windows of each file go through the files alike, and stay with each for a while."""
    is_varied = len(list(itertools.groupby(items))) > 0.75 * len(items) and len(set(items)) >= _TELLING_ITEMS // 2
    return len(items) >= _TELLING_ITEMS and is_varied and None not in items


def _ended_epochs(trace: Trace) -> list[tuple[int, tuple[Epoch, ...]]]:
    numbered = enumerate(trace.epochs, trace.first_epoch)
    ended = [(number, ranks) for number, ranks in numbered if all(epoch.ended for epoch in ranks)]
    if not ended:
        raise Skipped("no epoch came to its end")
    return ended


def usual_tail(trace: Trace, padded: bool) -> Tail:
    """The most items that are repeated, or else left out, when each reader gets as many whole shards and batches."""
    size, readers, batch = len(trace.items), trace.readers, trace.largest_batch
    tails = [readers * max(batch, trace.shard_size) - 1]
    for shard in range(2, trace.shard_size + 1):
        shards = math.ceil(size / shard)
        # The reader with the fewest shards may also have the last one, which is short.
        shortest = max(0, min(shards // readers * shard - -size % shard, size // shard // readers * shard))
        longest = math.ceil(shards / readers) * shard
        share = math.ceil(longest / batch) * batch if padded else shortest // batch * batch
        tails.append(abs(size - readers * share))
    return Tail(max(tails), f"a tail {'needs' if padded else 'has'} at most {max(tails)}")


def disjoint(shares: Shares, allowed: float = 0, weigh: Callable[[list[Any]], float] = len, note: str = "") -> None:
    """No item comes twice, on one rank or on two, beyond repeats that ``weigh`` at most ``allowed``.

    ``note`` ends the message, and says where the allowance comes from.
    """
    counts = Counter(itertools.chain(*shares))
    repeats = list((counts - Counter(set(counts))).elements())
    if weigh(repeats) > allowed:
        item = counts.most_common(1)[0][0]
        ranks = [rank for rank, share in enumerate(shares) for each in share if each == item]
        found = f"item {item} comes on ranks {brief(ranks)}; {len(repeats)} repeats in all"
        raise Violation(f"{found}, {note}" if note else found, items_by_rank(shares))


def covers(
    shares: Shares,
    items: Collection[Hashable],
    allowed: float = 0,
    weigh: Callable[[list[Any]], float] = len,
    note: str = "",
) -> None:
    """The ranks together read all of ``items``, but for some that ``weigh`` at most ``allowed``."""
    read = set(itertools.chain(*shares))
    missing = [item for item in items if item not in read]
    if weigh(missing) > allowed:
        found = f"no rank yields {len(missing)} of the {len(items)} items: {brief(missing)}"
        raise Violation(f"{found}; {note}" if note else found, items_by_rank(shares, missing))


def equal_steps(steps: Sequence[Sequence[object]], unit: str = "batches") -> None:
    """Every rank takes as many steps. ``steps`` holds what each rank yielded."""
    for rank, own in enumerate(steps):
        expect(len(own) == len(steps[0]), f"rank 0 yields {len(steps[0])} {unit}, rank {rank} yields {len(own)}")


def ranks_differ(shares: Sequence[Sequence[object]]) -> None:
    """The ranks don't all read the same items in the same order. The caller makes the shares too long for chance."""
    same = all(share == shares[0] for share in shares)
    expect(not same, f"all {len(shares)} ranks yield the same: {brief(shares[0])}")


def items_by_rank(shares: Shares, missing: Sequence[Hashable] = ()) -> Chart | None:
    if not all(isinstance(item, int) for item in itertools.chain(*shares, missing)):
        return None
    series = {"never read": ([-1] * len(missing), list(missing))} if missing else {}
    series |= {f"rank {rank}": (list(range(len(share))), list(share)) for rank, share in enumerate(shares)}
    return Chart("Items by rank", series, x_label="position in the epoch", y_label="item", style="points")

"""Laws on who reads what. *Shares* are the ids of the items that each rank read in one epoch, in rank order."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import Violation
from audioref_conformance.expectations import brief, expect

Shares = Sequence[Sequence[Hashable]]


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

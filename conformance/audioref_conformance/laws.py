"""Laws that kinds share. A kind makes the observation, and the law judges it, raising ``Violation`` if it is broken.

*Shares* are the ids of the items that each rank read in one epoch, in rank order.
"""

import bisect
import copy
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from torch import Tensor, nn

from audioref_conformance.engine.chart import Chart
from audioref_conformance.engine.errors import NotApplicable, Skipped, Violation
from audioref_conformance.expectations import brief, expect, expect_close

__all__ = [
    "covers",
    "decorrelates",
    "disjoint",
    "distinct_draws",
    "equal_steps",
    "eval_is_pure",
    "finite",
    "inputs_untouched",
    "ordered",
    "ranks_agree",
    "ranks_differ",
    "reshards",
    "reshuffles",
    "resumes",
    "same_steps",
]

Step = TypeVar("Step")
Shares = Sequence[Sequence[Hashable]]

CORRELATED_EPOCHS = 24
STRONG_CORRELATION = 0.8
FEWEST_DRAWS = 8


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
        raise Violation(f"{found}, {note}" if note else found, _items_by_rank(shares))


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
        raise Violation(f"{found}; {note}" if note else found, _items_by_rank(shares, missing))


def equal_steps(steps: Sequence[Sequence[object]], unit: str = "batches") -> None:
    """Every rank takes as many steps. ``steps`` holds what each rank yielded."""
    for rank, own in enumerate(steps):
        expect(len(own) == len(steps[0]), f"rank 0 yields {len(steps[0])} {unit}, rank {rank} yields {len(own)}")


def reshuffles(orders: Sequence[Sequence[object]], unit: str = "epoch") -> None:
    """No two of ``orders`` are the same. The caller makes them long enough that fair shuffles never agree."""
    for (first, early), (second, late) in itertools.combinations(enumerate(orders), 2):
        expect(early != late, f"{unit} {second} repeats the order of {unit} {first}: {brief(late)}")


def decorrelates(
    orders: Iterable[Sequence[Hashable]],
    unit: str = "epoch",
    sort_keys: Mapping[str, Callable[[Any], float]] | None = None,
    strong: float = STRONG_CORRELATION,
) -> None:
    """An item's place in the first of ``orders`` doesn't predict its place in all of the next 23.

    A fair shuffle of two or more units (items, batches, shards, buckets) is as likely to give them in one order as in
    the reverse, and at most one of those two is strongly correlated with the first epoch, unless a single unit holds
    over 85% of the items. So whatever happens within the units, the false-alarm rate is at most 2⁻²³, or 1.2e-7.

    Args:
        orders: One rank's items in each epoch, of which there should be many more than a shuffle buffer holds. Pass
            a generator: it is read only until an epoch differs, which is usually the second.
        sort_keys: What an order may follow on purpose, by name: ``{"the items' lengths": length_of}``. If it follows
            one of them, upwards or downwards, the law is not applicable.
        strong: The correlation that counts as strong. At 0.5, no single unit may hold over 75% of the items.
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


def ranks_differ(shares: Sequence[Sequence[object]]) -> None:
    """The ranks don't all read the same items in the same order. The caller makes the shares too long for chance."""
    same = all(share == shares[0] for share in shares)
    expect(not same, f"all {len(shares)} ranks yield the same: {brief(shares[0])}")


def ordered(shares: Sequence[Sequence[int]], padded: bool = False, streams: int = 1, note: str = "") -> None:
    """Each rank reads its items, given as their places in the dataset, in ascending order.

    Args:
        padded: Whether items may be repeated to fill the tail. Those that come twice may then come anywhere.
        streams: How many ascending streams a rank may interleave, as workers that each read their own shards do.
    """
    counts = Counter(itertools.chain(*shares))
    for rank, share in enumerate(shares):
        ends: list[int] = []  # The last item of each of as few streams as explain the share so far, ascending.
        for item in share:
            if padded and counts[item] > 1:
                continue
            if behind := bisect.bisect_right(ends, item):
                ends[behind - 1] = item
            else:
                ends.insert(0, item)
        if len(ends) > streams:
            found = f"rank {rank} yields {brief(list(share))}, which is not the dataset's order"
            raise Violation(f"{found}, {note}" if note else found, _items_by_rank(shares))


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


def same_steps(got: list[Any], expected: list[Any], resumed: str) -> None:
    """``resumes``'s usual comparison, for steps that ``==`` can compare."""
    if got != expected:
        agree = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(got, expected, strict=False))))
        when = f"after {agree} more steps it" if agree else "it"
        raise Violation(
            f"{resumed}, {when} gives {brief(got[agree:])}; the unbroken run gives {brief(expected[agree:])}"
        )


def resumes(
    run: Callable[[Any, int, int | None], tuple[list[Step], Any]],
    stops: Sequence[int],
    compare: Callable[[list[Step], list[Step], str], None] = same_steps,
) -> None:
    """A run that is saved and restarted after each number of steps in ``stops`` goes on as an unbroken one does.

    Args:
        run: ``run(state, start, stop)`` builds the subject anew, and loads ``state``, which was saved after ``start``
            steps, unless that is 0. It gives what it sees at each further step to the end of the run, and a copy of the
            state after step ``stop``, if that isn't None.
        stops: Ascending, counted from the run's beginning.
        compare: ``compare(got, expected, resumed)`` judges a restart's steps. ``resumed`` begins its message.
    """
    expected, state = run(None, 0, stops[0])
    for restart, (start, stop) in enumerate(itertools.zip_longest(stops, stops[1:])):
        got, state = run(state, start, stop)
        compare(got, expected[start:], f"resumed {'again ' if restart else ''}after {start} steps")


def eval_is_pure(module: nn.Module, evaluate: Callable[[], object]) -> None:
    """In evaluation mode, calling ``evaluate`` changes nothing in ``module``'s ``state_dict``."""
    saved, was_training = copy.deepcopy(module.state_dict()), module.training
    module.eval()
    for _ in range(3):
        evaluate()
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor) and name in saved:
            expect_close(value, saved[name], f"after calls in evaluation mode, {name}")
    module.train(was_training)


def finite(tensors: Mapping[str, Tensor]) -> None:
    """None of ``tensors`` holds NaN or an infinity. Their names begin the message."""
    for name, tensor in tensors.items():
        wrong = tensor.detach()[~tensor.isfinite()]
        if len(wrong):
            share = f" in {len(wrong)} of {tensor.numel()} values" if tensor.numel() > 1 else ""
            raise Violation(f"{name} is {wrong[0].item()}{share}")


def inputs_untouched(inputs: Mapping[str, Tensor], use: Callable[[], object]) -> None:
    """Calling ``use`` leaves each of the named ``inputs`` as it was."""
    saved = {name: tensor.clone() for name, tensor in inputs.items()}
    use()
    for name, tensor in inputs.items():
        if not tensor.equal(saved[name]):
            expect_close(tensor, saved[name], f"after the call, {name}")


def ranks_agree(histories: Sequence[Any], what: str, tolerance: Callable[[Tensor], float | Tensor]) -> None:
    """``histories`` holds each rank's ``what`` after each step. All lie within ``tolerance(rank 0's)`` of rank 0's."""
    for step, values in enumerate(zip(*histories, strict=True), 1):
        for rank, value in enumerate(values[1:], 1):
            which = f"after step {step}, beside rank 0's, rank {rank}'s {what}"
            expect_close(value, values[0], which, tolerance(values[0]))


def correlation(points: Sequence[tuple[float, float]]) -> float:
    """Pearson's, or 0 if either coordinate is constant."""
    coordinates = np.array(points, dtype=np.float64).T
    return np.asarray(np.corrcoef(coordinates)).item(1) if len(points) and coordinates.std(axis=1).all() else 0.0


def _items_by_rank(shares: Shares, missing: Sequence[Hashable] = ()) -> Chart | None:
    if not all(isinstance(item, int) for item in itertools.chain(*shares, missing)):
        return None
    series = {"never read": ([-1] * len(missing), list(missing))} if missing else {}
    series |= {f"rank {rank}": (list(range(len(share))), list(share)) for rank, share in enumerate(shares)}
    return Chart("Items by rank", series, x_label="position in the epoch", y_label="item", style="points")

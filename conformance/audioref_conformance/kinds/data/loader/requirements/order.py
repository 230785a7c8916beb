"""The order of the items, within an epoch and from one to the next."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from audioref_conformance import laws
from audioref_conformance.kinds.data.loader.contract import KIND
from audioref_conformance.kinds.data.loader.layouts import layouts, observe, setup_of, sharded_layouts
from audioref_conformance.kinds.data.loader.runs import (
    Setup,
    item_order,
)
from audioref_conformance.kinds.data.loader.traits import LoaderTrial
from audioref_conformance.kinds.data.sampling import EACH_ONCE
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation, brief

_SHUFFLES = {"shuffles": [True]}
# An order that no fewer ascending streams explain is a shuffle of at least this many units, which chance repeats once
# in 12! = 5e8 times.
_MANY_UNITS = 12
# A frozen order shows behind a shuffle buffer of up to a seventh of this.
_LONG_EPOCH = 1024

Law = Callable[[list[list[int]], str], None]


def _over_epochs(trial: LoaderTrial, setup: Setup, law: Law) -> None:
    """``law(orders, unit)`` on each rank. Only if a few epochs leave it open are as many read as it takes."""
    try:
        for rank, epochs in enumerate(observe(trial, setup)):
            law(list(map(item_order, epochs)), f"rank {rank}'s epoch")
    except Skipped:
        trial.step(f"over {laws.CORRELATED_EPOCHS} epochs of {setup.size} items")
        for rank, epochs in enumerate(observe(trial, setup, laws.CORRELATED_EPOCHS)):
            law(list(map(item_order, epochs)), f"rank {rank}'s epoch")


def _expect_new_orders(orders: list[list[int]], unit: str) -> None:
    """A stream of a few shards has so few orders that some come twice. It fails only if it never has another."""
    if _is_finely_shuffled(orders[0]):
        laws.reshuffles(orders, unit)
    elif orders.count(orders[0]) == len(orders):
        if len(orders) < laws.CORRELATED_EPOCHS:
            raise Skipped("a shuffle of a few shards may repeat by chance")
        raise Violation(f"{unit} 0 has the same order as each of the next {len(orders) - 1}: {brief(orders[0])}")


def _is_finely_shuffled(order: list[int]) -> bool:
    try:
        laws.ordered([order], streams=_MANY_UNITS - 1)
    except Violation:
        return True
    return False


@KIND.must(applies=_SHUFFLES, pinned=layouts)
def reshuffles(trial: LoaderTrial, **layout: Any) -> None:
    """Each epoch has an order of its own, on every rank, with workers and without.

    The model meets the same batches in the same order for ever, and with ``drop_last`` never sees the same last items.
    """
    _over_epochs(trial, setup_of(trial, **layout), _expect_new_orders)


def _places_in_a_larger_dataset(trial: LoaderTrial, setup: Setup) -> Callable[[int], float]:
    """Where each item comes when the dataset has more.

    An order that follows something of the items, such as their index or length, agrees with this. A frozen shuffle
    doesn't, since it shuffles another number of things.
    """
    larger = replace(setup, size=setup.size * 10 // 7)
    orders = [item_order(batches) for (batches,) in observe(trial, larger, epochs=1)]
    places = {item: place / len(order) for order in orders for place, item in enumerate(order)}
    return lambda item: places.get(item, 0.5)


def _long_layouts(trial: LoaderTrial) -> list[dict[str, Any]]:
    """The plainest layout has the long epoch, and the others are those that other requirements read too."""
    plainest, *others = layouts(trial)
    return [plainest | {"items": _LONG_EPOCH // plainest["world_size"]}, *others]


def _need_new_orders(trial: LoaderTrial, setup: Setup) -> None:
    try:
        _over_epochs(trial, setup, _expect_new_orders)
    except Violation:
        raise NotApplicable("it repeats an order exactly: see loader.reshuffles") from None


def _follows_the_items(trial: LoaderTrial, setup: Setup) -> bool:
    """Whether the order in a larger dataset predicts the first epoch about as well as the second epoch does."""
    first, second = map(item_order, observe(trial, setup)[0][:2])
    in_larger, in_second = _places_in_a_larger_dataset(trial, setup), {item: at for at, item in enumerate(second)}
    by_larger = laws.correlation([(at, in_larger(item)) for at, item in enumerate(first)])
    by_second = laws.correlation([(at, in_second[item]) for at, item in enumerate(first) if item in in_second])
    # The margin is four standard errors of a strong correlation over the shortest epoch.
    return by_larger >= max(by_second, laws.STRONG_CORRELATION) - 0.1


def _correlated_epochs(trial: LoaderTrial, setup: Setup) -> tuple[Violation | None, bool]:
    """How the epochs are correlated, if they are, and whether that is because they follow the items."""
    _need_new_orders(trial, setup)
    try:
        _over_epochs(trial, setup, laws.decorrelates)
    except Violation as violation:
        return violation, _follows_the_items(trial, setup)
    return None, False


@KIND.must(applies=_SHUFFLES, pinned=_long_layouts)
def decorrelates(trial: LoaderTrial, **layout: Any) -> None:
    """An item's place in one epoch doesn't predict its place in all later ones.

    It fails only if 23 epochs in a row have a correlation of 0.5 or more with the first, which for a fair shuffle of
    even two shards happens less than once in a million runs. An order that follows the items' indices or lengths is
    left to `loader.mixes`.

    A frozen order of shards hides behind a shuffle buffer: each epoch meets the speakers in the same order.
    """
    violation, follows_the_items = _correlated_epochs(trial, setup_of(trial, **layout))
    if follows_the_items:
        raise NotApplicable("it shuffles only locally, and otherwise follows the items: see loader.mixes")
    if violation:
        raise violation


@KIND.should(applies=_SHUFFLES, pinned=lambda trial: _long_layouts(trial)[:1])
def mixes(trial: LoaderTrial, **layout: Any) -> None:
    """Shuffling moves items across the epoch, and not only near their place in the dataset or in an order by length.

    With a shuffle buffer over unshuffled shards, or buckets in a fixed order, every epoch drifts through the corpus in
    the same way, and a checkpoint leans to whatever came last.
    """
    violation, follows_the_items = _correlated_epochs(trial, setup_of(trial, **layout))
    if violation and follows_the_items:
        raise violation
    if violation:
        raise NotApplicable("its order is shuffled once and then frozen: see loader.decorrelates")


@KIND.should(applies=_SHUFFLES, pinned=lambda trial: sharded_layouts(trial)[:1])
def reshards(trial: LoaderTrial, **layout: Any) -> None:
    """A rank is dealt other items in a later epoch: the dataset is shuffled before it is sharded.

    Items on different ranks never share a batch, and each rank's batch statistics are those of one fixed subset.
    """
    setup = setup_of(trial, **layout)
    _need_new_orders(trial, setup)
    _over_epochs(trial, setup, laws.reshards)


@KIND.must(applies={"shuffles": [False], **EACH_ONCE}, pinned=layouts)
def ordered(trial: LoaderTrial, **layout: Any) -> None:
    """Without shuffling, each rank reads its items in the dataset's order, in every epoch.

    Workers may interleave their streams, and padding may repeat items. A loader that sorts its items is not judged.

    A corpus that is sorted by length comes out mixed, so batches are full of padding, and outputs that are matched to
    their files by position get the wrong names.
    """
    setup = setup_of(trial, **layout)
    for epoch, ranks in enumerate(zip(*observe(trial, setup), strict=True)):
        shares = list(map(item_order, ranks))
        try:
            laws.ordered(shares, padded=True, streams=setup.workers or 1, note=f"in epoch {epoch}")
        except Violation:
            locally_shuffled = laws.correlation(list(enumerate(shares[0]))) >= laws.STRONG_CORRELATION
            if not locally_shuffled and _follows_the_items(trial, setup):
                raise NotApplicable("it sorts its items by something other than their index") from None
            raise

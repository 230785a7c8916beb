"""The order of the items, within an epoch and from one to the next."""

import contextlib
from collections.abc import Callable

from audioref_conformance import laws
from audioref_conformance.kinds.data.training_loop.driver import SHARED, Loop
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, brief, expect
from audioref_conformance.traces import Epoch, Trace
from audioref_conformance.traces.recording import Setup

_SHUFFLES = {"shuffles": [True]}


def _correlated_epochs(loop: Loop, setup: Setup) -> Violation | None:
    trace = loop.trace(setup)
    if len(set(order := trace.ranks[0][0].items)) < len(order) - trace.largest_batch:
        raise NotApplicable("items come several times in an epoch")
    loop.need_items()
    try:
        loop.judge_new_orders(laws.epochs_decorrelate, setup)
    except Violation as violation:
        return violation
    return None


def _follows_the_items(loop: Loop, setup: Setup) -> bool:
    """Whether the order follows something of the items, such as their index or length.

    It then does so in a larger dataset too. A frozen shuffle doesn't, since it shuffles another number of things.
    """
    example, larger = loop.trial.example, loop.setup(setup.layout, 3 * len(setup.data))
    first, *later = (epoch.items for epoch in loop.trace(setup).ranks[0])
    orders = [epochs[0].items for epochs in loop.trace(larger, 1).ranks]
    loop.trial.begin(example)
    for place, larger_place in zip(loop.listings(setup.data), loop.listings(larger.data), strict=True):
        trends = _predicts(first, place), _predicts(orders[0], larger_place)
        if min(trends) >= laws.STRONG_CORRELATION or max(trends) <= -laws.STRONG_CORRELATION:
            return True
    in_larger = {item: at / len(order) for order in orders for at, item in enumerate(order)}
    in_second = {item: at for at, item in enumerate(later[0] if later else first)}
    # The margin is about two standard errors of a strong correlation over a loader's shortest epoch.
    return _predicts(first, in_larger.get) >= max(_predicts(first, in_second.get), laws.STRONG_CORRELATION) - 0.1


def _predicts(order: list[int], place: Callable[[int], float | None]) -> float:
    return laws.correlation([(at, other) for at, item in enumerate(order) if (other := place(item)) is not None])


def _long_epoch(loop: Loop) -> Setup:
    """A frozen order shows only behind a shuffle buffer that is small beside the data."""
    return loop.setup(loop.plainest.layout, loop.long_epoch * len(loop.plainest.data))


@SHARED.must(applies=_SHUFFLES)
@laws.DECORRELATES
def decorrelates(loop: Loop) -> None:
    """An order that follows the items' indices or lengths is left to `mixes`."""
    for number, setup in enumerate([_long_epoch(loop), *map(loop.setup, loop.layouts()[1:])]):
        trace = loop.trace(setup)
        if number and trace.is_stream and all(laws.is_one_shard(sorted(share)) for share in trace.shares(0)):
            continue
        if violation := _correlated_epochs(loop, setup):
            if _follows_the_items(loop, setup):
                raise NotApplicable("it shuffles only locally, and otherwise follows the items, which is for `mixes`")
            raise violation


@SHARED.should(applies=_SHUFFLES)
def mixes(loop: Loop) -> None:
    """Shuffling moves items across the epoch, and not only near their place in the dataset or in an order by length.

    With a shuffle buffer over unshuffled shards, or buckets in a fixed order, every epoch drifts through the corpus in
    the same way, and a checkpoint leans to whatever came last.
    """
    if violation := _correlated_epochs(loop, _long_epoch(loop)):
        if _follows_the_items(loop, _long_epoch(loop)):
            raise violation
        raise NotApplicable("its order is shuffled once and then frozen, which is for `decorrelates`")


@SHARED.must(applies={"shuffles": [False]})
@laws.ORDERED
def ordered(loop: Loop) -> None:
    """Workers may interleave their streams. One that sorts its items by something else is not judged."""
    loop.need_each_once()
    for setup in map(loop.setup, loop.layouts()):
        trace = loop.trace(setup)
        for rank, (first, *later) in enumerate(trace.ranks):
            for number, epoch in enumerate(later, 1):
                found = f"rank {rank} reads {brief(first.items)} in epoch 0 and {brief(epoch.items)} in epoch {number}"
                expect(epoch.items == first.items, found)
        # Which items a stream's shards hold, and how it lists them, is the adapter's doing unless it is declared.
        if not trace.is_stream or loop.traits.shard_size > 1 or any(map(laws.is_finely_shuffled, trace.epochs[0])):
            _expect_listed_order(loop, setup, trace)


def _expect_listed_order(loop: Loop, setup: Setup, trace: Trace) -> None:
    streams = trace.readers // len(trace.ranks)
    for place in loop.listings(setup.data):
        with contextlib.suppress(Violation):
            placed = [Epoch.of_items(map(place, batch) for batch in epoch.item_batches) for epoch in trace.epochs[0]]
            return laws.ordered([epoch.items for epoch in placed], padded=True, streams=streams)
    shares = [epoch.items for epoch in trace.epochs[0]]
    if _predicts(shares[0], float) < laws.STRONG_CORRELATION and _follows_the_items(loop, setup):
        raise NotApplicable("it sorts its items by something other than their index")
    laws.ordered(shares, padded=True, streams=streams)

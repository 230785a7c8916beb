"""The shared laws on shares and order, on the whole index order of each epoch."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from audioref_conformance import laws
from audioref_conformance.kinds.run.contract import KIND, Hazard
from audioref_conformance.kinds.run.requirements.ranks import several_ranks
from audioref_conformance.kinds.run.streams import Stream, judge_streams
from audioref_conformance.kinds.toolkit import NotApplicable, Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Launch, Pass, Rehearsal
from audioref_conformance.traces import Trace

_FEWEST_ROWS = 8
_FALSE_ALARMS = 1e-6
_READ_ALL = {"DistributedSampler", "SequentialSampler"}
_SHUFFLE_ITEMS = {"DistributedSampler", "RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler"}
_READ_A_PART = {"SubsetRandomSampler", "RandomSampler", "list", "range"}
_UNKNOWN_ITEMS = "its items can't be told apart: the dataset is a stream, differs between ranks or ignores the index"


@KIND.must()
@laws.DISJOINT
def disjoint(run: Rehearsal) -> None:
    """A sampler that draws with replacement need only give the ranks different items."""
    judge_streams(run.first, _expect_disjoint)


def _expect_disjoint(stream: Stream) -> None:
    if not stream.is_comparable:
        _expect_distinct_rows(stream)
        if not (stream.orders and _is_dealt_out(stream.trace(by_position=True))):
            raise Skipped(_UNKNOWN_ITEMS)
        return
    trace = stream.trace()
    shares = trace.shares(0)
    read = set(itertools.chain(*shares))
    if stream.repeats_on_purpose:
        if len(shares) > 1 and len(shares[0]) >= _FEWEST_ROWS:
            laws.ranks_differ(shares)
    elif len(shares) > 1 and len(read) > len(shares) * trace.largest_batch and all(read == set(s) for s in shares):
        raise Violation(
            f"every rank reads all {len(read)} items in each epoch: its {stream.loader.sampler} isn't sharded"
        )
    elif stream.loader.plain_batches or _loses_other_items_each_epoch(trace):
        # Otherwise it may pad each of many buckets.
        try:
            laws.epochs_are_disjoint(trace)
        except Violation as violation:
            if _may_sample_at_random(stream, shares):
                raise Hazard(f"{violation}. That is sound if its sampler repeats items on purpose") from None
            raise


def _may_sample_at_random(stream: Stream, shares: Sequence[Sequence[Hashable]]) -> bool:
    """One that deals out the dataset gives each item about once, or else it gives the ranks much the same."""
    drawn, read = sum(map(len, shares)), len(set(itertools.chain(*shares)))
    is_one_round = abs(drawn - (stream.loader.items or drawn)) <= 0.02 * drawn + len(shares)
    return stream.loader.sampler not in _READ_ALL and not is_one_round and read > 0.75 * drawn


def _is_dealt_out(trace: Trace) -> bool:
    shares = trace.shares(0)
    return len(shares) > 1 and sum(map(len, shares)) - len(set(itertools.chain(*shares))) < len(shares)


def _loses_other_items_each_epoch(trace: Trace) -> bool:
    """As when the ranks deal out different permutations. A sampler that filters leaves out the same ones."""
    whole = [number for number, ranks in enumerate(trace.epochs) if all(epoch.ended for epoch in ranks)]
    read = [set(itertools.chain(*trace.shares(number))) for number in whole]
    return any(len(early - late) >= trace.readers * trace.largest_batch for early, late in itertools.pairwise(read))


def _expect_distinct_rows(stream: Stream) -> None:
    shares = stream.rows(0)
    rows = list(itertools.chain(*shares))
    if len(shares) > 1 and len(set(shares[0])) >= _FEWEST_ROWS // 2 and all(share == shares[0] for share in shares):
        raise Violation(f"all {len(shares)} ranks get the very same batches")
    fetches = stream.ranks[0][0].fetches
    twins = sum(early.rows == late.rows and any(early.rows) for early, late in itertools.pairwise(fetches))
    if stream.loader.workers > 1 and not stream.loader.sampler and twins >= 2 and len(set(rows)) > 1:
        raise Violation(
            f"its {stream.loader.workers} workers give the very same batches: the stream isn't split between them"
        )


@KIND.must()
@laws.COVERS
def covers(run: Rehearsal) -> None:
    """A sampler of the script's own may leave items out, as one does that filters by length."""
    judge_streams(run.first, _expect_covered)


def _expect_covered(stream: Stream) -> None:
    if not stream.orders or not stream.orders[0][0].are_positions or not stream.loader.items:
        raise Skipped("its sampler gives no positions in a dataset of a known length")
    if stream.repeats_on_purpose:
        raise Skipped("its sampler draws with replacement")
    has_entries = all(order.entries for order in stream.orders[0])
    trace = stream.trace(by_position=not (stream.is_comparable and has_entries))
    if not stream.is_comparable and not _is_dealt_out(trace):
        raise Skipped(_UNKNOWN_ITEMS)
    # A run that is resumed from the user's own checkpoint begins with part of an epoch.
    whole = [number for number, ranks in enumerate(trace.epochs) if all(epoch.ended for epoch in ranks)]
    if not whole:
        raise Skipped("no epoch's whole order was seen: it is endless, or has over 300,000 items")
    fullest = max(whole, key=lambda number: len(set(itertools.chain(*trace.shares(number)))))
    try:
        laws.epochs_cover(replace(trace, ranks=[[epochs[fullest]] for epochs in trace.ranks]))
    except Violation:
        sampler = stream.loader.sampler
        if sampler in _READ_ALL or (sampler not in _READ_A_PART and _is_sharded_wrongly(trace, fullest)):
            raise
        raise Skipped(f"its {sampler} leaves items out, which may be its purpose") from None


def _is_sharded_wrongly(trace: Trace, epoch: int) -> bool:
    """Whether the ranks together read just one rank's share, or each deals from a permutation of its own."""
    shares, tail = trace.shares(epoch), trace.readers * trace.largest_batch
    read = len(set(itertools.chain(*shares)))
    one_share = abs(read - len(trace.items) / len(shares)) < tail < read
    overlap = sum(map(len, shares)) - read >= tail and _loses_other_items_each_epoch(trace)
    return len(shares) > 1 and (one_share or overlap)


@KIND.must()
@laws.EQUAL_STEPS
def equal_steps(run: Rehearsal) -> None:
    """Unequal shares are no fault if the script makes the ranks leave an epoch together."""
    several_ranks(run)
    if run.first.allows_uneven_ranks:
        raise NotApplicable("the script allows for uneven ranks, with Join or a monitored barrier")
    judge_streams(run.first, lambda stream: _expect_equal_steps(stream, run))


def _expect_equal_steps(stream: Stream, run: Rehearsal) -> None:
    if len(stream.ranks) < 2:
        raise Skipped("one rank reads for all")
    if any(each.is_endless for each in stream.ranks[0]):
        raise Skipped("each rank starts its loader again by itself, so their lengths needn't agree")
    try:
        _expect_equal_lengths(stream)
    except Violation as violation:
        launch = run.uneven or run.first
        ranks = [rank.streams.get((stream.loader.line, stream.loader.dataset, 0), []) for rank in launch.ranks]
        firsts = [passes[0] for passes in ranks if passes]
        lengths, is_whole = {each.length for each in firsts}, not any(each.is_cut for each in firsts)
        is_telling = len(lengths) > 1 and (is_whole or launch.orders.shortest_share in lengths)
        together = _leave_together(launch, ranks) if is_telling else None
        if together:
            return
        if (together is None or not is_whole) and stream.ranks[0][0].began.may_be_left:
            advice = "to find out, rehearse with less data"
            raise Hazard(f"{violation}. That is sound if its loop stops all ranks at one count: {advice}") from None
        raise


def _leave_together(launch: Launch, ranks: list[list[Pass]]) -> bool | None:
    """Whether the ranks began their second epochs after the same collectives. None if the launch stopped too soon."""
    if any(len(passes) < 2 for passes in ranks):
        return None if launch.ending.how == "stopped" else launch.ending.how == "finished"
    starts = zip(launch.ranks, (passes[1].began.time for passes in ranks), strict=True)
    return len({sum(each.time < start for each in rank.of(e.Collective)) for rank, start in starts}) == 1


def _expect_equal_lengths(stream: Stream) -> None:
    if stream.orders and any(all(order.whole for order in orders) for orders in stream.orders):
        laws.epochs_have_equal_steps(stream.trace(by_position=True))
    elif all(lengths := [passes[0].loader.batches for passes in stream.ranks]):
        laws.equal_steps([range(length or 0) for length in lengths])
    elif all(passes[0].ended for passes in stream.ranks):
        laws.equal_steps([passes[0].fetches for passes in stream.ranks])
    else:
        raise Skipped("no epoch came to its end on every rank")


@KIND.must()
@laws.RESHUFFLES
def reshuffles(run: Rehearsal) -> None:
    """It fails only if so many items came in the same order that chance would do so less than once in a
    million runs.
    """
    judge_streams(run.first, _expect_reshuffled)


def _expect_reshuffled(stream: Stream) -> None:
    if stream.epochs < 2:
        if (first := stream.ranks[0][0]).ended and first.ended.is_replayed and len(first.fetches) > 1:
            raise Violation(
                "itertools.cycle keeps the batches of the first pass in memory and gives them again, with the same "
                "order and the same crops: loop over the loader anew"
            )
        raise Skipped("it takes two epochs: raise --budget or --steps, or give --batches for a stream")
    if len(stream.orders) < 2 or stream.follows_indices is False:
        _expect_other_rows(stream)
    trace = stream.trace()
    # The first epoch may be in order on purpose, and the last may not have been read to its end.
    epochs = trace.epochs[-2:] if len(trace.epochs) > 2 and _differ(trace, 0, 1) else trace.epochs
    length = min(len(epoch.batches) for ranks in epochs for epoch in ranks)
    orders = [[row.item for epoch in ranks for batch in epoch.batches[:length] for row in batch] for ranks in epochs]
    if any(order != orders[0] for order in orders):
        return
    if max(len(order.batches) for order in stream.orders[0]) < 2:
        raise Skipped("an epoch is one batch, whose order doesn't matter")
    indices = [index for batch in stream.orders[-1][0].batches for index in batch]
    is_unshuffled = indices == sorted(indices)
    if is_unshuffled and not (stream.orders[0][0].entries or stream.follows_indices):
        _expect_other_rows(stream)  # The dataset may shuffle itself.
    sampler = stream.loader.sampler
    units = len(set(orders[0])) if sampler in _SHUFFLE_ITEMS or is_unshuffled else length
    if not _is_no_chance(len(orders), units) and sampler != "SequentialSampler":
        raise Skipped("the order repeats, but so few items may do that by chance: give the script more data")
    advice = ""
    if is_unshuffled:
        advice = ". It doesn't shuffle at all"
    elif sampler not in _READ_A_PART:
        advice = f". Call set_epoch on its {sampler} before each epoch"
    try:
        laws.reshuffles(orders)
    except Violation as violation:
        # A dataset may claim millions of items so that the real run never comes to a second epoch.
        finding = Violation if stream.orders[0][0].whole or stream.orders[0][0].entries else Hazard
        raise finding(f"{violation}{advice}", violation.chart) from None


def _is_no_chance(epochs: int, units: int) -> bool:
    """Whether fair shuffles of so many units are too unlikely to give one order in all those epochs."""
    return (epochs - 1) * math.lgamma(units + 1) > -math.log(_FALSE_ALARMS)


def _differ(trace: Trace, early: int, late: int) -> bool:
    return trace.shares(early) != trace.shares(late)


def _expect_other_rows(stream: Stream) -> None:
    """Where only the batches tell. Random crops hide an order, so this can't pass."""
    epochs = [stream.rows(number)[0] for number in range(stream.epochs)]
    whole = [rows for rows in epochs if len(rows) == len(epochs[0])]
    if all(rows == whole[0] for rows in whole) and _is_no_chance(len(whole), len(set(whole[0]))):
        raise Violation(f"all {len(whole)} epochs give the very same batches, in the same order")
    raise Skipped(_UNKNOWN_ITEMS)

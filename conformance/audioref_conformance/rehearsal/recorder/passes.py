"""Follows each pass over a loader: where it is cut, its whole order, and whether it is an epoch of training."""

import gc
import itertools
import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, IterableDataset

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import LoaderFacts, Order, PassBegan, PassEnded
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import items, moments, source
from audioref_conformance.rehearsal.recorder.moments import observe, run
from audioref_conformance.rehearsal.settings import BATCHES, EPOCHS

_MOST_INDICES = 300_000


@dataclass(eq=False)
class Pass:
    """One pass over a loader.

    Attributes:
        order: The batches of indices that the sampler has given.
        read_ahead: Those that we took from the sampler before the loader asked for them.
        trained: Whether a backward pass has followed one of its batches.
        was_used: Whether a module was called on its batches before it ended.
        attempts: The run's attempted steps when it began.
    """

    number: int
    facts: LoaderFacts
    iterator: weakref.ref[Any]
    attempts: int
    fetched: int = 0
    order: list[tuple[int, ...]] = field(default_factory=list)
    are_positions: bool = True
    read_ahead: deque[Any] = field(default_factory=deque)
    contents: tuple[list[int] | None, bool, int] = (None, False, 0)
    trained: bool = False
    was_used: bool = False
    order_told: bool = False
    is_endless: bool = False
    ended: bool = False

    @property
    def limit(self) -> int | None:
        """Where it is cut, if it is."""
        length = self.facts.batches
        if not run.orders.cuts or self.is_endless or (length is None and not run.orders.settings.batches):
            return None
        return cut_of(length or 0) if length is None or length > cut_of(length) else None

    @property
    def is_at_end(self) -> bool:
        if self.limit is None:
            return self.fetched == self.facts.batches
        # Under accumulation it goes on until there has been an update.
        return self.fetched >= self.limit and not (self.trained and run.attempts == self.attempts)


_numbers = itertools.count()
_loader_numbers: dict[tuple[int, str], int] = {}
_trained_loaders: set[int] = set()
_ended_loaders: set[int] = set()
_latest: dict[int, Pass] = {}  # By loader, with the one that was fetched from last at the end.


def cut_of(length: int) -> int:
    """Where a pass of that many batches is cut."""
    batches, shortest = run.orders.settings.batches or BATCHES, run.orders.shortest_share
    return 2 * batches if shortest and length > shortest else batches


def has_trained_on(this_pass: Pass) -> bool:
    """On a batch of its loader, in any pass."""
    return this_pass.facts.number in _trained_loaders


def training_ends_epochs() -> bool:
    """Whether there is a loader for training whose passes come to an end."""
    trained = [each for each in _latest.values() if each.trained]
    return run.epochs > 1 or any((each.facts.batches or each.limit) and not each.is_endless for each in trained)


def begin(iterator: Any, loader: DataLoader, line: str, batches: int | None) -> Pass:
    dataset, batch_sampler = loader.dataset, loader.batch_sampler
    number = _loader_numbers.setdefault((id(dataset), line), len(_loader_numbers))
    plain = batch_sampler is None or type(batch_sampler).__iter__ is BatchSampler.__iter__
    sampler = getattr(batch_sampler, "sampler", loader.sampler) if plain else batch_sampler
    facts = LoaderFacts(
        dataset=type(dataset).__name__,
        number=number,
        line=line,
        items=items.length_of(dataset),
        batches=batches,
        batch_size=loader.batch_size,
        workers=loader.num_workers,
        sampler="" if isinstance(dataset, IterableDataset) else type(sampler).__name__,
        plain_batches=plain,
        replaces=items.draws_with_replacement(batch_sampler if batch_sampler is not None else loader.sampler),
        ignores_index=items.ignores_index(dataset),
    )
    if earlier := _latest.pop(number, None):
        tell_order(earlier, whole=False)
    this_pass = _latest[number] = Pass(next(_numbers), facts, weakref.ref(iterator), run.attempts)
    if facts.sampler:
        this_pass.contents = items.contents_of(dataset)
    updates_norms = any("update_bn" in frame.f_code.co_name for frame in lines.frames())
    tell(PassBegan(this_pass.number, facts, source.restarts_loader(), updates_norms, source.may_leave_loop()))
    return this_pass


def note_index(this_pass: Pass, index: Any) -> None:
    keys, are_positions = items.keys_of(index)
    this_pass.are_positions &= are_positions
    if len(this_pass.order) * len(keys) < _MOST_INDICES:
        this_pass.order.append(keys)


def read_whole_order(this_pass: Pass) -> None:
    """Take the rest of the indices from the sampler, as if the pass had run its length. This loads no data."""
    iterator, length = this_pass.iterator(), this_pass.facts.batches
    if iterator is None or length is None or this_pass.order_told or not this_pass.facts.sampler:
        return
    most = min(2 * length, _MOST_INDICES // max(map(len, this_pass.order), default=1) - 1)
    with moments.loading():
        for index in itertools.islice(iterator._sampler_iter, max(0, most - len(this_pass.order))):
            this_pass.read_ahead.append(index)
            observe(note_index, this_pass, index)
    this_pass.is_endless = len(this_pass.order) >= 2 * length
    observe(tell_order, this_pass, len(this_pass.order) < most)


def tell_order(this_pass: Pass, whole: bool) -> None:
    if this_pass.facts.sampler and not this_pass.order_told:
        this_pass.order_told = True
        tell(Order(this_pass.number, this_pass.order, whole, this_pass.are_positions, *this_pass.contents))


def end(this_pass: Pass) -> None:
    if not this_pass.ended:
        this_pass.ended = True
        tell_order(this_pass, whole=not this_pass.limit)
        this_pass.is_endless = _is_replayed(this_pass)
        tell(PassEnded(this_pass.number, this_pass.is_endless))


def _is_replayed(this_pass: Pass) -> bool:
    """The search is slow, and only a loader's first pass can be its last."""
    if not run.backwards or this_pass.facts.number in _ended_loaders:
        return False
    _ended_loaders.add(this_pass.facts.number)
    return any(type(holder) is itertools.cycle for holder in gc.get_referrers(this_pass.iterator()))


@moments.fetch_ended.listen
def _note_fetch(this_pass: Pass, batch: Any) -> None:
    number = this_pass.facts.number
    _latest[number] = _latest.pop(number, this_pass)


@moments.call_began.listen
def _note_use(call: Any) -> None:
    if call.is_outermost and (latest := next(reversed(_latest.values()), None)) and not latest.ended:
        latest.was_used = True


@moments.backward_began.listen
def _count_epoch(*_: Any) -> None:
    latest = next((each for each in reversed(_latest.values()) if each.fetched), None)
    if latest and not (latest.trained or (latest.ended and latest.fetched > 1 and latest.was_used)):
        latest.trained = True
        _trained_loaders.add(latest.facts.number)
        run.epochs += 1
        run.first_epochs = (*run.first_epochs, run.updates)[:EPOCHS]


@moments.run_ending.listen
def _tell_open_orders() -> None:
    for this_pass in _latest.values():
        if this_pass.trained:
            read_whole_order(this_pass)
        tell_order(this_pass, whole=False)

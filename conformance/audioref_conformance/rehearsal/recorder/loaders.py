"""Tells of each pass over a ``DataLoader``, and cuts long passes short."""

import contextlib
import gc
import itertools
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Fetched, LoaderFacts, Order, PassBegan, PassEnded, Shortened, Workers
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import items, moments, source
from audioref_conformance.rehearsal.recorder.moments import observe, run
from audioref_conformance.rehearsal.recorder.tensors import quick_digest, tensors_in, values_of
from audioref_conformance.rehearsal.settings import BATCHES, EPOCHS

_MOST_INDICES = 300_000
_WATCHED_UPDATES = 4
_real_length = DataLoader.__len__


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
        return _limit() if length is None or length > _limit() else None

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
_lines_by_dataset: dict[int, set[str]] = {}
_lines: Any = WeakIdKeyDictionary()
_iterators: Any = weakref.WeakSet()
_latest: dict[int, Pass] = {}  # By loader, with the one that was fetched from last at the end.
_batches: deque[tuple[int, weakref.ref[Tensor]]] = deque(maxlen=64)


def _limit() -> int:
    return run.orders.settings.batches or BATCHES


def has_trained_on(this_pass: Pass) -> bool:
    """On a batch of its loader, in any pass."""
    return this_pass.facts.number in _trained_loaders


def disown_workers() -> None:
    """In a forked copy. Otherwise a loop that it leaves, as by an exception, ends the original's workers."""
    for iterator in _iterators:
        iterator._shutdown = True


def training_ends_epochs() -> bool:
    """Whether there is a loader for training whose passes come to an end."""
    trained = [each for each in _latest.values() if each.trained]
    return run.epochs > 1 or any((each.facts.batches or each.limit) and not each.is_endless for each in trained)


@around(DataLoader, "__init__")
def _note_loader(real: Function, loader: DataLoader, /, *args: Any, **kwargs: Any) -> None:
    real(loader, *args, **kwargs)
    line, earlier = lines.line_here(), _lines_by_dataset.setdefault(id(loader.dataset), set())
    if len(earlier) == 1 and not lines.is_users(lines.place_here(libraries_too=True)[0]):
        (line,) = earlier  # A trainer has built the user's loader anew.
    earlier.add(line)
    _lines[loader] = line


@around(DataLoader, "__len__")
def _shortened_length(real: Function, loader: DataLoader) -> int:
    length = real(loader)
    if not run.orders.cuts or length <= _limit():
        return length
    _tell_once(Shortened)
    return _limit()


_told: set[type] = set()


def _tell_once(event: type) -> None:
    if event not in _told:
        _told.add(event)
        tell(event())


@around(_BaseDataLoaderIter, "__init__")
def _make_iterator(real: Function, iterator: Any, loader: DataLoader) -> None:
    moments.pass_began()
    with _loading():
        real(iterator, loader)
    _iterators.add(iterator)
    iterator.rehearsed_pass = observe(_begin, iterator, loader)


@around(_BaseDataLoaderIter, "_reset")
def _reuse_iterator(real: Function, iterator: Any, loader: DataLoader, first_iter: bool = False) -> None:
    moments.pass_began()
    with _loading():
        real(iterator, loader, first_iter)
    if not first_iter:
        iterator.rehearsed_pass = observe(_begin, iterator, loader)


@around(_BaseDataLoaderIter, "_next_index")
def _next_index(real: Function, iterator: Any) -> Any:
    this_pass = getattr(iterator, "rehearsed_pass", None)
    if this_pass is None or not this_pass.facts.sampler:
        return real(iterator)
    if this_pass.read_ahead:
        return this_pass.read_ahead.popleft()
    with _loading():
        index = real(iterator)
    observe(_note_index, this_pass, index)
    return index


@around(_BaseDataLoaderIter, "__next__")
def _next_batch(real: Function, iterator: Any) -> Any:
    this_pass = getattr(iterator, "rehearsed_pass", None)
    if this_pass is None or run.loading:  # A loader inside a dataset is that dataset's affair.
        return real(iterator)
    if run.next_batch:
        return run.next_batch()
    moments.fetch_began(this_pass)
    try:
        if this_pass.limit and this_pass.is_at_end:
            _tell_once(Shortened)
            raise StopIteration
        with _loading():
            batch = real(iterator)
    except StopIteration:
        observe(_end, this_pass)
        raise
    this_pass.fetched += 1
    if this_pass.fetched == this_pass.limit:
        _read_whole_order(this_pass)
    moments.fetch_ended(this_pass, batch)
    return batch


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    outer, run.loading = run.loading, True
    try:
        yield
    finally:
        run.loading = outer


def _begin(iterator: Any, loader: DataLoader) -> Pass:
    dataset, batch_sampler = loader.dataset, loader.batch_sampler
    line = _lines.get(loader) or lines.line_here()
    number = _loader_numbers.setdefault((id(dataset), line), len(_loader_numbers))
    plain = batch_sampler is None or type(batch_sampler).__iter__ is BatchSampler.__iter__
    sampler = getattr(batch_sampler, "sampler", loader.sampler) if plain else batch_sampler
    facts = LoaderFacts(
        dataset=type(dataset).__name__,
        number=number,
        line=line,
        items=items.length_of(dataset),
        batches=_batches_of(loader),
        batch_size=loader.batch_size,
        workers=loader.num_workers,
        sampler="" if isinstance(dataset, IterableDataset) else type(sampler).__name__,
        plain_batches=plain,
        replaces=items.draws_with_replacement(batch_sampler if batch_sampler is not None else loader.sampler),
        ignores_index=items.ignores_index(dataset),
    )
    if earlier := _latest.pop(number, None):
        _tell_order(earlier, whole=False)
    this_pass = _latest[number] = Pass(next(_numbers), facts, weakref.ref(iterator), run.attempts)
    if facts.sampler:
        this_pass.contents = items.contents_of(dataset)
    updates_norms = any("update_bn" in frame.f_code.co_name for frame in lines.frames())
    tell(PassBegan(this_pass.number, facts, source.restarts_loader(), updates_norms))
    return this_pass


def _batches_of(loader: DataLoader) -> int | None:
    try:
        return _real_length(loader)
    except (TypeError, NotImplementedError, OverflowError):
        return None


def _note_index(this_pass: Pass, index: Any) -> None:
    keys, are_positions = items.keys_of(index)
    this_pass.are_positions &= are_positions
    if len(this_pass.order) * len(keys) < _MOST_INDICES:
        this_pass.order.append(keys)


def _read_whole_order(this_pass: Pass) -> None:
    """Take the rest of the indices from the sampler, as if the pass had run its length. This loads no data."""
    iterator, length = this_pass.iterator(), this_pass.facts.batches
    if iterator is None or length is None or this_pass.order_told or not this_pass.facts.sampler:
        return
    most = min(2 * length, _MOST_INDICES // max(map(len, this_pass.order), default=1) - 1)
    with _loading():
        for index in itertools.islice(iterator._sampler_iter, max(0, most - len(this_pass.order))):
            this_pass.read_ahead.append(index)
            observe(_note_index, this_pass, index)
    this_pass.is_endless = len(this_pass.order) >= 2 * length
    observe(_tell_order, this_pass, len(this_pass.order) < most)


def _tell_order(this_pass: Pass, whole: bool) -> None:
    if this_pass.facts.sampler and not this_pass.order_told:
        this_pass.order_told = True
        tell(Order(this_pass.number, this_pass.order, whole, this_pass.are_positions, *this_pass.contents))


def _end(this_pass: Pass) -> None:
    if not this_pass.ended:
        this_pass.ended = True
        _tell_order(this_pass, whole=not this_pass.limit)
        this_pass.is_endless = _is_replayed(this_pass)
        tell(PassEnded(this_pass.number, this_pass.is_endless))


def _is_replayed(this_pass: Pass) -> bool:
    """The search is slow, and only a loader's first pass can be its last."""
    if not run.backwards or this_pass.facts.number in _ended_loaders:
        return False
    _ended_loaders.add(this_pass.facts.number)
    return any(type(holder) is itertools.cycle for holder in gc.get_referrers(this_pass.iterator()))


@moments.fetch_ended.listen
def _tell_of_batch(this_pass: Pass, batch: Any) -> None:
    number = this_pass.facts.number
    _latest[number] = _latest.pop(number, this_pass)
    if this_pass.fetched == 1 and (workers := getattr(this_pass.iterator(), "_workers", None)):
        tell(Workers(this_pass.number, tuple(worker.pid for worker in workers)))
    indices = this_pass.order[this_pass.fetched - 1] if this_pass.fetched <= len(this_pass.order) else ()
    largest = max(tensors_in(batch), key=Tensor.numel, default=None)
    rows = () if largest is None or largest.ndim < 2 or largest.is_sparse else tuple(map(_row_digest, largest[:256]))
    tell(Fetched(this_pass.number, indices, rows, _kept_batches(this_pass, largest)))
    if this_pass.fetched == this_pass.facts.batches and not this_pass.limit:
        _tell_order(this_pass, whole=True)  # Trainers that know the length never ask for the end.


def _row_digest(row: Tensor) -> int:
    """0 for a row that is too plain to tell its item by, such as silence."""
    values = values_of(row)
    return quick_digest(row) if len(values[:: len(values) // 64 | 1].unique()) >= 8 else 0


def _kept_batches(this_pass: Pass, largest: Tensor | None) -> int:
    """How many of the latest updates have left a batch in memory. Marks this one."""

    def count() -> int:
        return len(
            {
                update
                for update, batch in _batches
                if run.updates - _WATCHED_UPDATES <= update < run.updates and batch() is not None
            }
        )

    if count() == _WATCHED_UPDATES:
        gc.collect()
    kept = count()
    if largest is not None and this_pass.trained and this_pass.facts.batch_size and largest._base is None:
        _batches.append((run.updates, weakref.ref(largest)))
    return kept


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
            _read_whole_order(this_pass)
        _tell_order(this_pass, whole=False)

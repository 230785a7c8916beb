"""Hooks on torch's ``DataLoader``, which give the moments of a pass and cut it short."""

import functools
import inspect
import weakref
from typing import Any

from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter
from torch.utils.weak import WeakIdKeyDictionary

from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Shortened
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import moments, passes
from audioref_conformance.rehearsal.recorder.moments import observe, run

_lines_by_dataset: dict[int, set[str]] = {}
_lines: Any = WeakIdKeyDictionary()
_outer_loaders: Any = WeakIdKeyDictionary()
_iterators: Any = weakref.WeakSet()


def stands_for(inner: DataLoader, outer: DataLoader) -> None:
    """Passes over ``inner`` are told as those of ``outer``, which is the loader that the script knows."""
    _outer_loaders[inner] = weakref.ref(outer)


def as_known(loader: DataLoader) -> DataLoader:
    return _outer_loaders[loader]() if loader in _outer_loaders else loader


def disown_workers() -> None:
    """In a forked copy. Otherwise a loop that it leaves, as by an exception, ends the original's workers."""
    for iterator in _iterators:
        iterator._shutdown = True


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
    if not run.orders.cuts or length <= passes.cut_of(length):
        return length
    _tell_of_shortening()
    return passes.cut_of(length)


@functools.cache
def _tell_of_shortening() -> None:
    tell(Shortened())


@around(_BaseDataLoaderIter, "__init__")
def _make_iterator(real: Function, iterator: Any, loader: DataLoader) -> None:
    moments.pass_began()
    with moments.loading():
        real(iterator, loader)
    _iterators.add(iterator)
    iterator.rehearsed_pass = observe(_begin, iterator, loader)


@around(_BaseDataLoaderIter, "_reset")
def _reuse_iterator(real: Function, iterator: Any, loader: DataLoader, first_iter: bool = False) -> None:
    moments.pass_began()
    with moments.loading():
        real(iterator, loader, first_iter)
    if not first_iter:
        iterator.rehearsed_pass = observe(_begin, iterator, loader)


def _begin(iterator: Any, loader: DataLoader) -> passes.Pass:
    known = as_known(loader)
    return passes.begin(iterator, known, _lines.get(known) or lines.line_here(), _batches_of(loader))


def _batches_of(loader: DataLoader) -> int | None:
    try:
        return inspect.unwrap(DataLoader.__len__)(loader)
    except (TypeError, NotImplementedError, OverflowError):
        return None


@around(_BaseDataLoaderIter, "_next_index")
def _next_index(real: Function, iterator: Any) -> Any:
    this_pass = getattr(iterator, "rehearsed_pass", None)
    if this_pass is None or not this_pass.facts.sampler:
        return real(iterator)
    if this_pass.read_ahead:
        return this_pass.read_ahead.popleft()
    with moments.loading():
        index = real(iterator)
    observe(passes.note_index, this_pass, index)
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
            _tell_of_shortening()
            raise StopIteration
        with moments.loading():
            batch = real(iterator)
    except StopIteration:
        observe(passes.end, this_pass)
        raise
    this_pass.fetched += 1
    if this_pass.fetched == this_pass.limit:
        passes.read_whole_order(this_pass)
    moments.fetch_ended(this_pass, batch)
    return batch

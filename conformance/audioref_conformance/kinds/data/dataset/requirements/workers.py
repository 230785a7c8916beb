"""The dataset in a DataLoader's workers."""

import functools
import gc
import itertools
import sys
import types
from collections import Counter
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch.utils.data import IterableDataset

from audioref_conformance.kinds.data.dataset.contract import KIND
from audioref_conformance.kinds.data.dataset.driver import (
    FILES,
    MANY_READS,
    build,
    collect,
    is_indexed,
    item_format,
    items,
    read,
    usual_corpus,
    usual_pass,
    wandering_pass,
)
from audioref_conformance.kinds.data.dataset.pickling import can_be_sent, holds_a_lock, pickled_copy
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.data.file_items.rows import FileRow, has_mixes, misnamed, misnaming
from audioref_conformance.kinds.data.workers import WORKERS, in_workers
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect
from audioref_conformance.traces.corpus.files import Corpus, corpus_of, even_takes
from audioref_conformance.traces.processes import other_start_methods, usual_start_method

# They are there once, however many files there are, and lead to everything else in the process.
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.FrameType)


@KIND.must()
def worker_safe(trial: DatasetTrial) -> None:
    """In two workers it gives what it gives alone, also once it has been read in the main process.

    A stream shares its items out among the workers. They are forked, unless the target has set another start method.

    Workers that share an open file get each other's bytes, and those that each read a whole stream repeat every item.
    """
    is_forked = usual_start_method() == "fork" or not _can_be_sent(trial)
    _expect_same_in_workers(trial, "fork" if is_forked else usual_start_method())


@KIND.should()
def spawns(trial: DatasetTrial) -> None:
    """In workers that are spawned it gives what it gives alone.

    They come from a fork server, and so get it by pickle. The thorough profile spawns them too.

    A spawned worker imports the modules anew, so on macOS, on Windows and from Python 3.14 on, it finds a global that
    the script has filled in at its default.
    """
    methods = other_start_methods(trial)
    if not _can_be_sent(trial):
        raise NotApplicable("it can't be pickled for another process: see `pickles`")
    for method in methods:
        try:
            _expect_same_in_workers(trial, method)
        except Violation:
            example = trial.example
            try:
                _expect_same_in_workers(trial, "fork")
            except Violation:
                raise NotApplicable("it goes wrong in forked workers too, which is for `worker_safe`") from None
            trial.begin(example)
            raise


def _can_be_sent(trial: DatasetTrial) -> bool:
    dataset = build(trial, usual_corpus(trial).paths)
    collect(trial, items(dataset), 1)  # It may open its files only now.
    return can_be_sent(dataset, trial.subject.adapter)


def _expect_same_in_workers(trial: DatasetTrial, method: str) -> None:
    corpus = usual_corpus(trial)
    trial.begin(f"{FILES} files, num_workers={WORKERS}" + f", started by {method}" * (method != "fork"))
    dataset = build(trial, corpus.paths)
    if is_indexed(dataset):
        _expect_same_items(trial, corpus, dataset, method)
    elif isinstance(dataset, IterableDataset):
        _expect_same_stream(trial, corpus, _in_workers(trial, corpus, dataset, method))
    else:
        raise NotApplicable("it is no IterableDataset, so a DataLoader can't give it to workers")


def _in_workers(
    trial: DatasetTrial, corpus: Corpus, dataset: Any, method: str, indices: list[int] | None = None
) -> list[FileRow]:
    # A trait may give a field as a lambda, which is no part of the dataset and needn't pickle.
    trace = functools.partial(_trace, cloudpickle.dumps(item_format(trial).fields), corpus)
    most = 2 * MANY_READS if usual_pass(trial).is_whole else 4 * FILES
    return collect(trial, in_workers(trial, method, dataset, sampler=indices, collate_fn=trace), most)


def _trace(pickled_fields: bytes, corpus: Corpus, batch: list[Any]) -> FileRow:
    return next(iter(cloudpickle.loads(pickled_fields).rows(corpus, batch[0])), FileRow(None))


def _expect_same_items(trial: DatasetTrial, corpus: Corpus, dataset: Any, method: str) -> None:
    indices = list(range(len(dataset))[:: max(1, len(dataset) // FILES)][:FILES])
    alone = [read(trial, corpus, items(dataset, order), FILES).recordings for order in (indices, indices[::-1])]
    rows = _in_workers(trial, corpus, dataset, method, 4 * indices)
    _expect_intact(trial, corpus, rows)
    # A file that is drawn at random now and then, or mixed in, would be met in these reads too.
    many = wandering_pass(trial)
    if alone[0] == alone[1][::-1] and len(set(Counter(many.recordings).values())) == 1 and not has_mixes(many.read):
        for index, expected, row in zip(itertools.cycle(indices), itertools.cycle(alone[0]), rows):
            if expected is not None and row.item not in (None, expected):
                found = f"item {index} holds {corpus.name(row.item or 0)} in a worker"
                raise Violation(f"{found}, and {corpus.name(expected)} in the main process")


def _expect_same_stream(trial: DatasetTrial, corpus: Corpus, rows: list[FileRow]) -> None:
    _expect_intact(trial, corpus, rows)
    alone, shared = Counter(usual_pass(trial).recordings), Counter(row.item for row in rows)
    is_one_pass = usual_pass(trial).is_whole and len(alone) == FILES and len(set(alone.values())) == 1
    if is_one_pass and None not in alone + shared:
        for recording in range(FILES):
            found = f"{corpus.name(recording)} comes {shared[recording]} times from {WORKERS} workers"
            expect(shared[recording] == alone[recording], f"{found}, and {alone[recording]} times without workers")
        return
    first, second = ([(row.item, row.match and row.match.start) for row in rows[at::2]] for at in (0, 1))
    # Twelve draws from twelve files agree with a chance of 1e-13.
    expect(len(set(first)) < 4 or first[:FILES] != second[:FILES], "the two workers give the same items, one for one")


def _expect_intact(trial: DatasetTrial, corpus: Corpus, rows: list[FileRow]) -> None:
    """What never went wrong in the main process."""
    alone = wandering_pass(trial).read
    if all(row.match for row in alone) and item_format(trial).fields.audio is not None:
        lost = sum(row.match is None for row in rows)
        # If augmentation drowned as many as a quarter, 48 reads would have missed that with a chance of 1e-6.
        expect(4 * lost < len(rows), f"in workers, {lost} of {len(rows)} items hold the audio of none of the files")
    is_clear = not item_format(trial).fields.traces_frames or all(row.framed is not None for row in alone + rows)
    if is_clear and not any(row.is_misnamed for row in alone) and (wrong := misnamed(rows)):
        raise Violation(f"in a worker, an item {misnaming(corpus, wrong[0])}")


@KIND.should()
def pickles(trial: DatasetTrial) -> None:
    """It can be pickled, also once it has been read, and the copy gives items.

    Workers can't start where they are spawned: on macOS and Windows, and everywhere from Python 3.14 on.
    """
    corpus = usual_corpus(trial)
    trial.begin(f"{FILES} files")
    dataset = build(trial, corpus.paths)
    if isinstance(dataset, types.GeneratorType):
        raise NotApplicable("it is a generator, which no DataLoader takes")
    read(trial, corpus, items(dataset), 2)
    try:
        copy = pickled_copy(dataset, trial.subject.adapter)
    except Exception as error:
        if holds_a_lock(error):
            raise NotApplicable("it holds a lock or shared memory, which pickles only while a worker starts") from None
        raise Violation(f"pickling it raises {type(error).__name__}: {error}") from None
    expect(read(trial, corpus, items(copy), 2).read, "the copy gives no item")


@KIND.should()
def memory_steady(trial: DatasetTrial) -> None:
    """Its index has at most one Python object for each file, such as the path. The rest is in arrays, or on disk.

    Reading an object writes to its reference count, so over an epoch each worker gets its own copy of the whole index.
    """
    samples, sizes = item_format(trial).samples, (FILES, 3 * FILES)
    weights = []
    for size in sizes:
        corpus = corpus_of(trial, even_takes(size, samples))
        trial.begin(f"{sizes[0]} files against {sizes[1]}")
        dataset = build(trial, corpus.paths)
        next(items(dataset), None)  # It may build its index only now.
        weights.append(_weigh(dataset))
    objects, size = (weights[1] - weights[0]) / (sizes[1] - sizes[0])
    cost = f"{size:.0f} MB in each worker for a million files"
    expect(objects < 1.9, f"it keeps {objects:.1f} Python objects for each file: {cost}")
    if objects > 0.9:
        trial.remark(f"it keeps a Python object for each file: {cost}")


def _weigh(root: object) -> np.ndarray:
    """How many objects are reached from ``root``, and their bytes. An array of numbers is one object, of no size."""
    seen, waiting, total = {id(root)}, [root], 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, np.ndarray):
            parts = list(value.flat) if value.dtype == object else []
        elif isinstance(value, (torch.Tensor, *_CODE)):
            parts = []
        else:
            # A dict doesn't report keys that are texts.
            parts = [*gc.get_referents(value), *(value if isinstance(value, dict) else ())]
            total += sys.getsizeof(value)
        for part in parts:
            if id(part) not in seen and type(part) is not int:
                seen.add(id(part))
                waiting.append(part)
    return np.array([len(seen), total])

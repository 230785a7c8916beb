"""The recordings that the loaders read: their rates, and the split between training and validation."""

import os
from collections import defaultdict
from collections.abc import Iterator

from audioref_conformance.kinds.run import naming
from audioref_conformance.kinds.run.contract import KIND, Hazard
from audioref_conformance.kinds.toolkit import Skipped, Violation
from audioref_conformance.rehearsal import events as e
from audioref_conformance.rehearsal.recording import Pass, Rehearsal

# Windows that merely touch are apart.
_LEAST_OVERLAP = 0.01


def _loads(passes: list[Pass]) -> Iterator[e.Loaded]:
    return (load for each in passes for loads in each.loads for load in loads)


@KIND.must()
def right_rate(run: Rehearsal) -> None:
    """Recordings of different rates don't reach the model as if they had one.

    Part of the corpus is played too fast or too slow, with its pitch shifted, and nothing complains.
    """
    by_loader: defaultdict[str, list[e.Heard]] = defaultdict(list)
    for each in (each for rank in run.first.ranks for each in rank.epochs + rank.validations):
        by_loader[each.loader.line] += [heard for load in _loads([each]) for heard in load.heard if heard.rate]
    heard = [each for of_loader in by_loader.values() for each in of_loader]
    if not heard:
        raise Skipped("no loader was seen to read a recording")
    for line, of_loader in by_loader.items():
        unchanged = {each.rate: each.path for each in of_loader if each.verbatim}
        if len(unchanged) > 1:
            files = naming.listed(f"{os.path.basename(path)} at {rate:,} Hz" for rate, path in unchanged.items())
            raise Violation(f"the loader made at {line} gives {files} sample for sample: nothing resamples them")
    rates = {each.rate for each in heard}
    if len(rates) > 1 and not any(each.verbatim is not None for each in heard):
        raise Skipped(
            f"the recordings have {len(rates)} rates, and the batches hold no waves that show what became of them"
        )


@KIND.must()
def splits_disjoint(run: Rehearsal) -> None:
    """No stretch of a recording is read both for training and for validation. Where the stretches can't be seen, a
    shared file or entry fails as a should. A second validation on training data is no fault.

    Validation scores what the model has memorised, so overfitting goes unseen and the wrong checkpoint is chosen.
    """
    training = [each for rank in run.first.ranks for each in rank.epochs]
    validations = defaultdict(list)
    for each in (each for rank in run.first.ranks for each in rank.validations):
        validations[each.loader.line, each.loader.dataset, each.loader.number].append(each)
    if not validations:
        raise Skipped("no validation over a DataLoader was seen: lower the script's interval, or raise --budget")
    leaks = [_leak(training, passes) for passes in validations.values()]
    if all(leaks):
        raise next(filter(None, leaks))
    if not any(_entries(passes) or _main_files(passes) for passes in validations.values()):
        raise Skipped("the validation loader was not seen to read files, and its dataset has no list of them")


def _leak(training: list[Pass], validation: list[Pass]) -> Violation | None:
    what = f"validation over {naming.loader(validation[0].loader)}"
    trained, validated = _stretches(training), _stretches(validation)
    for path in sorted(trained.keys() & validated.keys()):
        for start, stop in ((max(a[0], b[0]), min(a[1], b[1])) for a in trained[path] for b in validated[path]):
            if stop - start > _LEAST_OVERLAP:
                return Violation(f"{what} reads seconds {start:.2f} to {stop:.2f} of {path}, and so does training")
    shared = _main_files(training) & _main_files(validation) - (trained.keys() & validated.keys())
    if shared:
        return Hazard(f"{what} shares {naming.count(len(shared), 'file')} with training, such as {min(shared)}")
    if (entries := _entries(training) & _entries(validation)) and not trained.keys() & validated.keys():
        return Hazard(f"{what} has {naming.count(len(entries), 'item')} whose entries are in the training set too")
    return None


def _stretches(passes: list[Pass]) -> dict[str, set[tuple[float, float]]]:
    found = defaultdict(set)
    for load in _loads(passes):
        # Beside its own recording an item may read a noise, which both may use.
        is_plain = len(load.heard) == len(load.indices)
        for heard in load.heard:
            if heard.stretch and (heard.verbatim or is_plain):
                found[heard.path].add(heard.stretch)
    return found


def _main_files(passes: list[Pass]) -> set[str]:
    loads = [load for load in _loads(passes) if load.heard]
    return {heard.path for load in loads for heard in load.heard[: None if len(load.heard) == len(load.indices) else 1]}


def _entries(passes: list[Pass]) -> set[int]:
    orders = [each.order for each in passes if each.order and each.order.are_positions and each.order.name_files]
    return {
        o.entries[index]
        for o in orders
        if o.entries
        for batch in o.batches
        for index in batch
        if index < len(o.entries)
    }

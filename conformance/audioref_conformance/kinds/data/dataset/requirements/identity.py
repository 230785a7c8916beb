"""Which recordings the items hold."""

import itertools
import math
from collections.abc import Sequence

from audioref_conformance import laws
from audioref_conformance.kinds.data.dataset.contract import KIND
from audioref_conformance.kinds.data.dataset.driver import (
    FILES,
    MANY_READS,
    Pass,
    build,
    is_indexed,
    item_format,
    items,
    mixed_rates,
    read,
    unusual_pass,
    usual_corpus,
    usual_pass,
    wander,
    wandering_pass,
)
from audioref_conformance.kinds.data.dataset.traits import DatasetTrial
from audioref_conformance.kinds.data.file_items.rows import misnamed, misnaming, need_clear_frames
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Violation, expect


@KIND.must()
def right_recording(trial: DatasetTrial) -> None:
    """An item holds the recording that it names, whatever was read before. If it names none, its index stands for that.

    Audio is paired with another file's text, label or features, and the model learns from the mismatch.
    """
    fields = item_format(trial).fields
    if fields.traces_frames:
        need_clear_frames(usual_pass(trial).read + wandering_pass(trial).read)
    else:
        item_format(trial).need_audio()
    if fields.name is None:
        _expect_index_decides(trial)
        return
    trial.begin(f"{FILES} files, read in order")
    _expect_named(usual_pass(trial))
    trial.begin(f"{FILES} files, each read several times")
    _expect_named(wandering_pass(trial))
    # A dataset that leaves some of these out numbers the rest anew.
    if trial.traits.resamples and not fields.numbered:
        trial.begin("files at several rates")
        _expect_named(unusual_pass(trial, mixed_rates(trial)))


def _expect_named(seen: Pass) -> None:
    rows = [(place, row.named, row.held) for place, row in enumerate(seen.rows) if row and row.held is not None]
    if not (wrong := misnamed(seen.read)):
        return
    place = next(place for place, row in enumerate(seen.rows) if row is wrong[0])
    places, named, held = zip(*(each for each in rows if each[1] is not None), strict=True)
    raise Violation(
        f"read {place + 1} {misnaming(seen.corpus, wrong[0])}; {len(wrong)} of {len(seen.rows)} items are wrong",
        Chart("Named against held", {"named": (places, named), "held": (places, held)}, "read", "file", "points"),
    )


def _expect_index_decides(trial: DatasetTrial) -> None:
    corpus = usual_corpus(trial)

    def first_reads(indices: Sequence[int], seed: int) -> list[int | None]:
        trial.begin(f"a new dataset of {FILES} files, read at {list(indices)}")
        dataset = build(trial, corpus.paths)
        trial.seed_global_rngs(trial.seed + seed)
        return read(trial, corpus, items(dataset, indices), len(indices)).recordings

    if not is_indexed(dataset := build(trial, corpus.paths)):
        raise NotApplicable("it is a stream whose items name no file")
    indices = range(len(dataset))[:: max(1, len(dataset) // FILES)][:FILES]
    ascending = first_reads(indices, seed=1)
    if None in ascending or any(first_reads(indices, seed) != ascending for seed in (2, 3)):
        raise NotApplicable("its items name no file, and it picks or mixes files at random")
    # Backwards, and then forwards again on the same object.
    order = [*reversed(indices), *indices]
    again = first_reads(order, seed=1)
    if again[: len(indices)] == ascending:
        raise NotApplicable("its items name no file, and it takes no notice of the index")
    for index, got in zip(order, again, strict=True):
        expected = ascending[indices.index(index)]
        if got is not None and expected is not None:
            found = (
                f"item {index} holds {corpus.name(got)}, but {corpus.name(expected)} when the items are read in order"
            )
            expect(got == expected, found)


@KIND.must()
def covers(trial: DatasetTrial) -> None:
    """Every usual file comes up in some item. Files that are very short, long or silent may be left out.

    Part of the corpus is never trained on.
    """
    trial.begin(f"{FILES} files of {usual_corpus(trial).takes[0].samples} samples")
    first = usual_pass(trial)
    held_out = math.ceil(trial.traits.held_out * FILES)
    if len(_recordings(first)) >= FILES - held_out:
        return
    # It may pick files at random, or make many items of each.
    more = read(trial, first.corpus, wander(dataset := build(trial, first.corpus.paths)), MANY_READS)
    found = _recordings(first) | _recordings(more)
    if len(found) >= FILES - held_out:
        return
    if any(row.match is None and row.item is None for row in more.read):
        raise NotApplicable("some of its items can't be traced to a file")
    changes = len(list(itertools.groupby(more.recordings)))
    lingers = not (is_indexed(dataset) or first.is_whole or changes > MANY_READS / 3)
    if lingers or (len(more.rows) < MANY_READS and not more.is_whole):
        raise NotApplicable(f"{len(more.rows)} items are too few to tell whether the other files ever come")
    names = [first.corpus.name(recording) for recording in range(FILES)]
    laws.covers(
        [[names[recording] for recording in found]], names, held_out, note=f"in {len(first.rows + more.rows)} reads"
    )


def _recordings(seen: Pass) -> set[int]:
    held = [(row.match.recording, *row.match.others) if row.match else (row.item,) for row in seen.read]
    return {recording for recording in itertools.chain(*held) if recording is not None}

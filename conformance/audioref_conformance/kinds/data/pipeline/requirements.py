"""What a pipeline must do: the shared requirements, and those on what the rows of a batch hold."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from audioref_conformance import laws
from audioref_conformance.kinds.data.file_items import crops
from audioref_conformance.kinds.data.file_items.alignment import expect_own_frames
from audioref_conformance.kinds.data.file_items.rows import FileRow, misnamed, misnaming, need_clear_frames
from audioref_conformance.kinds.data.pipeline.contract import KIND
from audioref_conformance.kinds.data.pipeline.driver import (
    PipelineLoop,
    corpus_in,
    file_rows,
    item_format,
    varied_setup,
)
from audioref_conformance.kinds.data.pipeline.traits import PipelineTrial
from audioref_conformance.kinds.data.training_loop.requirements import add_requirements
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Violation
from audioref_conformance.traces import Trace
from audioref_conformance.traces.corpus.files import Corpus

# A length may be rounded up to whole frames or blocks, and may lose a frame's window at the end.
_ROUNDING = 1024
# Resamplers differ by a sample or two, and a recording may happen to end on a few equal ones.
_SAMPLES_OFF = 4
# A window's worth, or a count that is rounded to a block of frames.
_FRAMES_OFF = 16


add_requirements(KIND, PipelineLoop)


@KIND.requirements["pipeline.equal_steps"].also()
def _equal_steps_over_many_lengths(trial: PipelineTrial) -> None:
    loop, setup = PipelineLoop(trial), varied_setup(trial)
    setup = replace(setup, data=loop.files(corpus_in(setup).takes), layout=loop.layout(2, 0))
    loop.judge_each(laws.epochs_have_equal_steps, [loop.trace(setup, 2)])


@KIND.requirements["pipeline.distinct_epochs"].also()
def _no_crop_is_fixed_by_index(trial: PipelineTrial) -> None:
    """A crop that is the same each time may be chosen by the audio. Then it moves with the audio to another name."""
    loop = PipelineLoop(trial)
    trace, corpus = loop.trace(loop.plainest), corpus_in(loop.plainest)
    seen = {(row.crop.recording, row.crop.start) for row in file_rows(trace.rows) if row.crop}
    before = dict(seen)
    if len(trace.epochs) < 2 or len(seen) > len(before) or len({start // 64 for start in before.values()}) < 10:
        raise NotApplicable("its crops aren't fixed at a place of each file's own")
    renamed = replace(loop.plainest, data=loop.files([*corpus.takes[1:], corpus.takes[0]]))
    after = [row.crop for row in file_rows(loop.trace(renamed, 1).rows) if row.crop]
    moved = sum(before.get((crop.recording + 1) % len(corpus), crop.start) != crop.start for crop in after)
    if 2 * moved > len(before):
        recording, start = min(seen)
        raise Violation(
            f"each file gets the same crop in every epoch, such as {corpus.name(recording)} from sample {start}: "
            "the crop is drawn from the file's index or name alone"
        )


@KIND.must(applies={"crops_anywhere": [True], "shuffles": [True]})
@crops.REACH_BOTH_ENDS
def crops_reach_both_ends(trial: PipelineTrial) -> None:
    loop = PipelineLoop(trial)

    def rows() -> Iterator[FileRow]:
        for epochs in (None, 6):
            yield from file_rows(loop.trace(loop.plainest, epochs).rows)

    crops.need_varied_crops(corpus_in(loop.plainest), file_rows(loop.trace(loop.plainest).rows))
    crops.expect_both_ends(corpus_in(loop.plainest), rows())


def _varied_run(trial: PipelineTrial) -> tuple[Corpus, Trace]:
    setup = varied_setup(trial)
    trace = PipelineLoop(trial).trace(setup, 1)
    trial.step("the files have many lengths")
    return corpus_in(setup), trace


@KIND.must()
def rows_paired(trial: PipelineTrial) -> None:
    """Each row's name and features belong to the audio in that row, also where the collater sorts or drops rows.

    Audio is paired with another file's text, label or features, and the model learns from the mismatch.
    """
    fields, loop = item_format(trial).fields, PipelineLoop(trial)
    if fields.traces_frames and fields.name is not None:
        need_clear_frames(file_rows(loop.trace(loop.plainest).rows))
    else:
        item_format(trial).need_audio()
    corpus, trace = _varied_run(trial)
    if fields.name is None and fields.features is None:
        raise NotApplicable("its batches hold no name, and it declares no `features`")
    if fields.name is not None:
        _expect_named(corpus, trace, only_if_swapped=fields.numbered)
    try:
        expect_own_frames(
            trial.traits, corpus, [row for row in file_rows(trace.rows) if row.match and row.match.speed == 1]
        )
    except NotApplicable:
        if fields.name is None:
            raise
    if fields.name is not None:
        for setup in map(loop.setup, loop.layouts()):
            _expect_named(corpus_in(setup), loop.trace(setup), only_if_swapped=False)


def _expect_named(corpus: Corpus, trace: Trace, only_if_swapped: bool) -> None:
    """A dataset that leaves files out numbers the rest anew, so there only numbers in the wrong rows tell."""
    if not misnamed(file_rows(trace.rows)):
        return
    for batch in map(file_rows, trace.batches):
        named, held = (
            [row.named for row in batch],
            [row.item if row.framed is None else row.framed for row in batch],
        )
        if only_if_swapped and Counter(named) != Counter(held):
            continue
        for place, row in enumerate(batch):
            if row.is_misnamed:
                raise Violation(f"row {place} {misnaming(corpus, row)}; the batch names {named} and holds {held}")


@KIND.must()
def lengths(trial: PipelineTrial) -> None:
    """Each row's length is that of its own audio, after any resampling and cropping, and without the batch's padding.

    Masks cut off the end of the audio, or let the loss and the attention see padding.
    """
    if trial.traits.lengths is None:
        raise NotApplicable("it declares no `lengths`")
    fields = item_format(trial).fields
    if fields.traces_frames and fields.hop:
        _expect_lengths_of_frames(*_varied_run(trial), fields.hop)
        return
    item_format(trial).need_audio()
    corpus, trace = _varied_run(trial)
    rows = [row for row in file_rows(trace.rows) if row.match and not row.match.others and row.length is not None]
    if not rows:
        raise NotApplicable("no row has both a length and audio that can be traced to one file")
    unit, name = _unit(trial, rows)
    given = [(row.length or 0) * (unit or row.samples) for row in rows]
    is_frames = name.startswith("frames")
    rounding = max(_ROUNDING, 4 * unit) if is_frames else _ROUNDING
    # Silence that the dataset adds to every item is part of it.
    added = max(0, min(length - row.sounding.stop for length, row in zip(given, rows, strict=True)))
    for length, row in zip(given, rows, strict=True):
        end = _end(corpus, row)
        is_rounded = is_frames or any(length % block == 0 for block in (32, 50, 441, trial.traits.hop_length or 32))
        least = end - (rounding if is_rounded else _SAMPLES_OFF)
        most = min(row.sounding.stop + added + rounding, row.samples + (rounding if is_frames else 1))
        if not least <= length <= most:
            assert row.match is not None
            series = {"audio": [_end(corpus, row) for row in rows], "lengths": given}
            raise Violation(
                f"the row with {corpus.describe(row.match.recording)} has the length {row.length:g} (in {name}), "
                f"but its audio ends at sample {end:.0f} of {row.samples}",
                Chart("Lengths against audio", series, "row", "samples", "points"),
            )


def _expect_lengths_of_frames(corpus: Corpus, trace: Trace, hop: int) -> None:
    """For batches that hold no audio. A mask may hide the last frames, and noise may fill the padding."""
    rows = [
        (row.framed, row.length, row.sounding.stop, corpus.takes[row.framed].samples / hop)
        for row in file_rows(trace.rows)
        if row.framed is not None and row.length
    ]
    if not rows or not 0.7 < statistics.median(length / end for _, length, end, _ in rows) < 4:
        raise NotApplicable("it gives no audio, and its lengths don't count frames that can be traced to a file")
    # Silence that the dataset adds to every item is part of it.
    added = max(0, min(length - max(end, in_file) for _, length, end, in_file in rows))
    for recording, length, end, in_file in rows:
        if not min(end, in_file) - _FRAMES_OFF <= length <= max(end, in_file) + added + _FRAMES_OFF:
            series = {"features": [row[2] for row in rows], "lengths": [row[1] for row in rows]}
            raise Violation(
                f"the row with {corpus.describe(recording)} has the length {length:g}, but {end} frames",
                Chart("Lengths against frames", series, "row", "frames", "points"),
            )


def _end(corpus: Corpus, row: FileRow) -> float:
    """Where the file or the sound ends, whichever is first: noise or a repeat may fill the padding."""
    assert row.match is not None
    return min(row.sounding.stop, (corpus.takes[row.match.recording].samples - row.match.start) / row.match.speed)


def _unit(trial: PipelineTrial, rows: list[FileRow]) -> tuple[float, str]:
    """The samples that a length of 1 stands for, where 0 is the row's width; and the unit's name."""
    values = [row.length or 0 for row in rows]
    ratio = (
        statistics.median(row.sounding.stop / value for row, value in zip(rows, values, strict=True) if value)
        if any(values)
        else 1
    )
    if not all(value == int(value) for value in values) or max(values) == 1:
        is_seconds = max(values) > 1 or not any(value == 1 for value in values)
        return (trial.traits.sample_rate, "seconds") if is_seconds else (0, "shares of the row")
    if ratio < 16:
        return 1, "samples"
    if trial.traits.hop_length is None:
        raise NotApplicable(f"its lengths seem to count frames of about {ratio:.0f} samples; declare `hop_length`")
    return trial.traits.hop_length, f"frames of {trial.traits.hop_length} samples"

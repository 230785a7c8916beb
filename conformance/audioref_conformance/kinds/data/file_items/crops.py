"""Judges where in their files the rows' crops fall."""

import itertools
from collections.abc import Iterable, Sequence

from audioref_conformance import laws
from audioref_conformance.kinds.data.file_items.rows import FileRow, has_mixes
from audioref_conformance.kinds.toolkit import NotApplicable
from audioref_conformance.laws.draws import NEAR_AN_END
from audioref_conformance.laws.wording import Wording
from audioref_conformance.traces.corpus.files import Corpus

REACH_BOTH_ENDS = Wording(
    "Random crops come from all of a file: some begin in the first tenth of the possible starts, and some in the last. "
    "Where there is no audio, the `features` show where they begin.",
    "The beginnings or the ends of the recordings are never trained on.",
)


def need_varied_crops(corpus: Corpus, rows: Sequence[FileRow]) -> None:
    """``rows`` hold each file several times."""
    if has_mixes(rows):
        raise NotApplicable("it mixes or joins recordings")
    if not any(row.crop for row in rows):
        raise NotApplicable("neither its audio nor its features can be placed in a file")
    crops = [row.crop for row in rows if row.crop and row.crop.sounding < 0.9 * corpus.takes[0].samples]
    if not crops:
        raise NotApplicable("it doesn't crop")
    if len({(crop.recording, crop.start) for crop in crops}) == len({crop.recording for crop in crops}):
        raise NotApplicable("it makes the same crop of a file each time")


def expect_both_ends(corpus: Corpus, rows: Iterable[FileRow]) -> None:
    """``rows`` is read only until both ends are reached."""
    gaps: dict[tuple[int, int], float] = {}  # The samples after each crop, by its file and start.
    reached, error = set(), 0
    for crop in (row.crop for row in rows if row.crop):
        after = gaps[crop.recording, crop.start] = corpus.takes[crop.recording].samples - crop.start - crop.samples
        near, error = NEAR_AN_END * (crop.start + after) + crop.error, crop.error
        reached |= {end for end, gap in (("start", crop.start), ("end", after)) if gap <= near}
        if len(reached) == 2:
            return
    if len(gaps) < laws.FEWEST_OFFSETS:
        raise NotApplicable(f"it makes only {len(gaps)} different crops, which may be all that it is meant to")
    starts, after = sorted({start for _, start in gaps}), min(gaps.values())
    if abs(starts[0] - after) < NEAR_AN_END * starts[-1] or len(starts) < 2:
        raise NotApplicable("its crops keep to the middle of a file, or to one place, which seems meant")
    step = min(late - early for early, late in itertools.pairwise(starts))
    laws.offsets_reach_all((start for _, start in gaps), starts[-1] + after, "a file", step + error)

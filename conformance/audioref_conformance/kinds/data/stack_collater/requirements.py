"""The rules for stack collaters."""

from collections.abc import Sized
from typing import Any

from hypothesis import strategies as st

from audioref_conformance.kinds.data.stack_collater.contract import KIND
from audioref_conformance.kinds.data.stack_collater.driver import clip_of, make_items, stacked
from audioref_conformance.kinds.data.stack_collater.traits import StackCollaterTrial
from audioref_conformance.kinds.toolkit import brief, expect, expect_close

# Two in a row trip removal during iteration; a None first trips a look at the first item's type; a set of small
# ints is in order by chance until the ints outgrow its table.
_PATTERNS = ([True, False, False, True], [False, True, True], [True], [False] * 7 + [True, True])
BATCHES: dict[str, Any] = {
    "given": lambda trial: {
        "readable": st.lists(
            st.booleans() if trial.traits.skips_none else st.just(True), min_size=1, max_size=12
        ).filter(any)
    },
    "pinned": lambda trial: [{"readable": [ok or not trial.traits.skips_none for ok in row]} for row in _PATTERNS],
}


@KIND.must(applies={"skips_none": [True]}, **BATCHES)
def drops_none(trial: StackCollaterTrial, readable: list[bool]) -> None:
    """The batch holds every readable item, silent ones too, and nothing in place of a None but a declared refill.

    One bad file ends a long run, or blank rows are trained on as if they were audio.
    """
    _, ids = stacked(trial, readable)
    expected = [index for index, ok in enumerate(readable) if ok]
    held = sorted(set(ids) if trial.traits.refills else ids)
    expect(held == expected, f"the batch holds items {ids}, but the readable ones are {expected}")


@KIND.must(**BATCHES)
def keeps_order(trial: StackCollaterTrial, readable: list[bool]) -> None:
    """Rows come in the order given (refills may go anywhere), and each clip stays unchanged beside its own id.

    Labels and predictions are matched to the wrong clips.
    """
    clips, ids = stacked(trial, readable)
    remaining = iter(ids)
    in_order = all(id_ in remaining for id_ in sorted(set(ids)))
    expect(in_order, f"the rows hold items {ids}, not in the order given")
    for row, (clip, id_) in enumerate(zip(clips, ids, strict=True)):
        expect_close(clip, clip_of(id_), f"the clip in row {row}, beside id {id_},")


@KIND.should(applies={"skips_none": [True]}, pinned=[{"size": 1}, {"size": 3}])
def all_none(trial: StackCollaterTrial, size: int) -> None:
    """A batch with no readable item gives None or something empty, and doesn't raise.

    With a small batch, or one bad recording behind many rows of a table, this happens sooner or later and ends the run.
    """
    returned = trial.call(make_items(trial, [False] * size))
    parts = returned if isinstance(returned, tuple | list) else [returned]
    expect(all(map(_is_empty, parts)), f"no item was readable, but the batch is {brief(returned)}")


def _is_empty(part: Any) -> bool:
    return part is None or (isinstance(part, Sized) and len(part) == 0)

"""What a report holds beside the means, and what reading it may not do."""

from collections import Counter

import torch
from hypothesis import strategies as st

from audioref_conformance.kinds.meters.accumulator.contract import KIND
from audioref_conformance.kinds.meters.accumulator.feeding import (
    NAMES,
    add,
    build,
    histogram_of,
    reported,
    with_histogram,
)
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.metering import (
    SIZES,
    SOME_VALUES,
    VALUES,
    as_number,
    expect_average,
    kept,
    rounding,
)
from audioref_conformance.kinds.toolkit import as_tensor, brief, expect, expect_close, need


@KIND.must(
    given={"size": st.integers(1, 5), "vectors": st.lists(st.lists(VALUES, min_size=1, max_size=4), min_size=1)},
    pinned=[
        {"size": 3, "vectors": [[1.0, 2.0]]},
        {"size": 2, "vectors": [[1.0], [2.0, 3.0], [4.0, 5.0, 6.0]]},
        # Zeros and negatives are values, not marks of unfilled rows.
        {"size": 4, "vectors": [[0.0, 0.0], [-1.0, 0.0]]},
    ],
    cost=2,
    applies={"histograms": (True,)},
)
def histogram(trial: AccumulatorTrial, size: int, vectors: list[list[float]]) -> None:
    """A name that contains `_histogram` takes vectors of any length, and gives their concatenation, oldest first.

    A subject without this feature declares `histograms=False`.

    Codebook usage is plotted as one mean, or with a false spike at zero, or the last short batch crashes the run.
    """
    accumulator = build(trial, size)
    for vector in vectors:
        accumulator.add_loss("codes_histogram", torch.tensor(vector, device=trial.device))
    got = as_tensor(reported(trial, accumulator.as_dict(), "codes_histogram"), "the histogram").tolist()
    wanted = [value for vector in kept(trial, vectors, size) for value in vector]
    hint = "" if isinstance(got, list) else " (if it has no histograms, declare histograms=False)"
    expect(got == wanted, f"the histogram is {brief(got)}, not {brief(wanted)}{hint}")


@KIND.must(
    given={"size": st.integers(1, 3), "increments": st.lists(NAMES, min_size=1, max_size=12)},
    pinned=[{"size": 2, "increments": ["kl"] * 5 + ["mel"]}],
    cost=2,
)
def counters(trial: AccumulatorTrial, size: int, increments: list[str]) -> None:
    """A counter is reported under its own name with its number of increments, and leaves the losses alone.

    Skipped steps go unreported, or their count replaces the loss of the same name.
    """
    accumulator = build(trial, size)
    need(accumulator, "increment_metric")
    # Without a prefix, a loss and a counter of one name would need the same key.
    loss = "mel" if trial.traits.prefix else "total"
    add(trial, accumulator, loss, 0.5)
    for name in increments:
        accumulator.increment_metric(name)
    report = accumulator.as_dict()
    for name, count in Counter(increments).items():
        expect(name in report, f"as_dict() has no counter {name!r}, only {brief(list(report))}")
        got = as_number(report[name], f"counter {name!r}")
        expect(got == count, f"counter {name!r} is {got:g} after {count} increments")
    expect_average(trial, reported(trial, report, loss), [0.5], f"beside the counters, the loss {loss!r}")


@KIND.must(
    given={"size": SIZES, "before": SOME_VALUES, "after": st.lists(VALUES, max_size=3)},
    pinned=[{"size": 5, "before": [1.0, 2.0], "after": [6.0]}],
    cost=2,
)
def read_is_pure(trial: AccumulatorTrial, size: int, before: list[float], after: list[float]) -> None:
    """Calling `as_dict()` changes nothing, and what it returned doesn't change later.

    The figures depend on how often they are logged, and a second logger sees other numbers than the first.
    """
    read, unread = build(trial, size), build(trial, size)
    add(trial, read, "mel", *before)
    first = reported(trial, read.as_dict(), "mel")
    as_first_seen = as_number(first, "the mean")
    add(trial, read, "mel", *after)
    add(trial, unread, "mel", *before, *after)
    wanted = as_number(reported(trial, unread.as_dict(), "mel"), "the mean")
    got = as_number(reported(trial, read.as_dict(), "mel"), "the mean")
    expect_close(got, wanted, "after an earlier read, the mean", rounding(trial, len(before) + 3))
    expect_close(as_number(first, "the mean"), as_first_seen, "the value that the first read returned")


@read_is_pure.also(pinned=[{"values": [1.0, 2.0]}])
def _reading_keeps_histograms(trial: AccumulatorTrial, values: list[float]) -> None:
    again = with_histogram(trial, torch.tensor(values, device=trial.device)).as_dict()
    got = histogram_of(trial, again)
    expect(got == values, f"on the second read, the histogram is {brief(got)}, not {brief(values)}")


@read_is_pure.also(pinned=[{"name": "skipped"}])
def _reading_keeps_counters(trial: AccumulatorTrial, name: str) -> None:
    accumulator = build(trial, 3)
    need(accumulator, "increment_metric")
    add(trial, accumulator, "mel", 1.0)
    accumulator.increment_metric(name)
    first = brief(accumulator.as_dict().get(name))
    second = brief(accumulator.as_dict().get(name))
    expect(first == second, f"the counter is {first} on the first read and {second} on the second")


@KIND.should()
def counter_collision(trial: AccumulatorTrial) -> None:
    """A counter whose name is a loss's key is refused, or leaves that loss alone.

    A count is plotted in place of the loss.
    """
    accumulator = build(trial, 3)
    need(accumulator, "increment_metric")
    add(trial, accumulator, "mel", 0.5)
    try:
        accumulator.increment_metric(f"{trial.traits.prefix}mel")
        report = accumulator.as_dict()
    except Exception:
        return
    expect_average(
        trial, reported(trial, report, "mel"), [0.5], f"after increment_metric('{trial.traits.prefix}mel'), the loss"
    )

"""What a report holds beside the means, and what reading it may not do."""

from collections import Counter

import torch
from hypothesis import strategies as st

from audioref_conformance.kinds.meters.accumulator.contract import KIND
from audioref_conformance.kinds.meters.accumulator.driver import HISTOGRAM, Accumulator, with_histogram
from audioref_conformance.kinds.meters.accumulator.requirements.means import NAMES
from audioref_conformance.kinds.meters.accumulator.traits import AccumulatorTrial
from audioref_conformance.kinds.meters.driver import as_number
from audioref_conformance.kinds.meters.oracle import expect_average, kept, rounding
from audioref_conformance.kinds.meters.requirements import SIZES, SOME_VALUES, VALUES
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
    accumulator = Accumulator(trial, size).named(HISTOGRAM)
    for vector in vectors:
        accumulator.give(torch.tensor(vector, device=trial.device))
    got = as_tensor(accumulator.entry(), "the histogram").tolist()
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
    # Without a prefix, a loss and a counter of one name would need the same key.
    accumulator = _with_counters(trial, size, "mel" if trial.traits.prefix else "total")
    for name in increments:
        accumulator.call("increment_metric", name)
    report = accumulator.report()
    for name, count in Counter(increments).items():
        expect(name in report, f"as_dict() has no counter {name!r}, only {brief(list(report))}")
        got = as_number(report[name], f"counter {name!r}")
        expect(got == count, f"counter {name!r} is {got:g} after {count} increments")
    expect_average(trial, accumulator.average(report), [0.5], f"beside the counters, the loss {accumulator.name!r}")


@KIND.must(
    given={"size": SIZES, "before": SOME_VALUES, "after": st.lists(VALUES, max_size=3)},
    pinned=[{"size": 5, "before": [1.0, 2.0], "after": [6.0]}],
    cost=2,
)
def read_is_pure(trial: AccumulatorTrial, size: int, before: list[float], after: list[float]) -> None:
    """Calling `as_dict()` changes nothing, and what it returned doesn't change later.

    The figures depend on how often they are logged, and a second logger sees other numbers than the first.
    """
    read, unread = Accumulator(trial, size), Accumulator(trial, size)
    read.add(*before)
    first = read.entry()
    as_first_seen = as_number(first, "the mean")
    read.add(*after)
    wanted = unread.average_after(before + after)
    expect_close(read.average(), wanted, "after an earlier read, the mean", rounding(trial, len(before) + 3))
    expect_close(as_number(first, "the mean"), as_first_seen, "the value that the first read returned")


@read_is_pure.also(pinned=[{"values": [1.0, 2.0]}])
def _reading_keeps_histograms(trial: AccumulatorTrial, values: list[float]) -> None:
    got = with_histogram(trial, torch.tensor(values, device=trial.device)).histogram()
    expect(got == values, f"on the second read, the histogram is {brief(got)}, not {brief(values)}")


@read_is_pure.also(pinned=[{"name": "skipped"}])
def _reading_keeps_counters(trial: AccumulatorTrial, name: str) -> None:
    accumulator = _with_counters(trial, 3)
    accumulator.call("increment_metric", name)
    first, second = (brief(accumulator.report().get(name)) for _ in range(2))
    expect(first == second, f"the counter is {first} on the first read and {second} on the second")


@KIND.should()
def counter_collision(trial: AccumulatorTrial) -> None:
    """A counter whose name is a loss's key is refused, or leaves that loss alone.

    A count is plotted in place of the loss.
    """
    accumulator, key = _with_counters(trial, 3), f"{trial.traits.prefix}mel"
    try:
        accumulator.call("increment_metric", key)
        report = accumulator.report()
    except Exception:
        return
    expect_average(trial, accumulator.average(report), [0.5], f"after increment_metric({key!r}), the loss")


def _with_counters(trial: AccumulatorTrial, size: int, loss: str = "mel") -> Accumulator:
    """An accumulator that can count, and whose ``loss`` is 0.5."""
    accumulator = Accumulator(trial, size).named(loss)
    need(accumulator.subject, "increment_metric")
    accumulator.add(0.5)
    return accumulator

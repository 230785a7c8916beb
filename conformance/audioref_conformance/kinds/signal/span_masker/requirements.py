"""What a span masker must do. It may fill with anything, mask frequencies too, and act on only some calls."""

import contextlib

import numpy as np
import torch
from scipy.special import bdtrc

from audioref_conformance import laws
from audioref_conformance.kinds.signal.span_masker.contract import KIND
from audioref_conformance.kinds.signal.span_masker.driver import Driver, masked
from audioref_conformance.kinds.signal.span_masker.traits import SpanMaskerTrial
from audioref_conformance.kinds.toolkit import Chart, NotApplicable, Skipped, Violation, brief, expect

# A masker that acts on one item in twenty is missed in so many calls with probability 0.95³⁰⁰ < 1e-6.
_PATIENCE = 300
_MOST_CALLS = 4000

# By call and row, the frames and the channels that were masked.
Masks = list[list[tuple[np.ndarray, np.ndarray]]]


def _unreached(
    driver: Driver, lengths: list[int], stretches: int, judged: slice = slice(None)
) -> tuple[np.ndarray, int, Chart]:
    """Where those stretches begin that no mask meets; the spans that were seen; and a chart of them.

    The longest items are cut into so many equal ``stretches``, of which the ``judged`` ones count.

    A span that is placed evenly meets a given one of n stretches with probability 1/n or more. After 20n spans, one of
    512 stretches is left with probability below 1e-6; up to 60n are drawn, for maskers that favour the middle.
    """
    part = lengths[0] // stretches
    starts = np.arange(0, lengths[0], part)[judged]
    hits, spans, bands = np.zeros(lengths[0], int), 0, False
    rows = [row for row, length in enumerate(lengths) if length == lengths[0]]
    for call, draws in enumerate(driver.draws(lengths, _MOST_CALLS, rows)):
        # Rows that share their masks are one draw.
        masks = [draw.frames for draw in draws]
        for frames in {mask.tobytes(): mask for mask in masks}.values():
            hits += frames
            spans += int(frames[0]) + int((frames[1:] > frames[:-1]).sum())
        missed = starts[hits.reshape(stretches, part).sum(1)[judged] == 0]
        if not len(missed) or spans >= 60 * stretches:
            break
        bands = bands or any(draw.bands.any() for draw in draws)
        if call == _PATIENCE and not spans:
            raise NotApplicable("it masks only frequencies") if bands else Violation(f"{call} calls mask nothing")
    if len(missed) and spans < 20 * stretches:
        raise Skipped(f"{_MOST_CALLS} calls drew only {spans} spans, which is too few to tell")
    chart = Chart("Masks on each frame", {"masks": (range(len(hits)), hits.tolist())}, x_label="frame")
    return missed, spans, chart


def _expect_reached(trial: SpanMaskerTrial, frames: slice) -> None:
    driver = Driver(trial)
    missed, spans, chart = _unreached(driver, [driver.length] * 4, driver.length, frames)
    expect(not len(missed), f"none of {spans} spans covers frames {brief(missed.tolist())} of {driver.length}", chart)


@KIND.must()
def reaches_every_frame(trial: SpanMaskerTrial) -> None:
    """Each real frame of an item is masked now and then, from the first to the last but one.

    The model can always count on the frames that no mask reaches, and is never asked to predict them.
    """
    _expect_reached(trial, slice(-1))


@KIND.should(applies={"spares_last_frame": [False]})
def reaches_last_frame(trial: SpanMaskerTrial) -> None:
    """An item's last frame is masked now and then.

    One frame of each item is never hidden, as when starts are drawn below length − width and not up to it.
    """
    _expect_reached(trial, slice(-1, None))


@KIND.must()
def spreads_over_long_items(trial: SpanMaskerTrial) -> None:
    """Masks reach each eighth of a long item, also beside a short one.

    Starts that are drawn over the channels, or over the shortest item, leave most of each recording unaugmented.
    """
    driver = Driver(trial)
    long = 8 * driver.length
    missed, spans, chart = _unreached(driver, [long, driver.length], 8)
    where = f"the {driver.length} frames from each of {missed.tolist()}"
    expect(not len(missed), f"in an item of {long} frames, none of {spans} spans meets {where}", chart)


@KIND.must()
def short_items_masked(trial: SpanMaskerTrial) -> None:
    """In a wide batch, a short item usually gets at least half the masking that it gets in a batch that it fills.

    Masks land in the padding, and short items go unaugmented.
    """
    driver = Driver(trial)
    short, wide = driver.length, 12 * driver.length
    filled, padded = (
        np.array([draw.frames.sum() for (draw,) in driver.draws([width, short], _PATIENCE, rows=[1])])
        for width in (short, wide)
    )
    if not filled.any():
        raise NotApplicable(f"it masks no frames of an item of {short}")
    # A sign test, whose false-alarm rate is 1e-6.
    fewer, more = int((2 * padded < filled).sum()), int((2 * padded > filled).sum())
    expect(
        bdtrc(fewer - 1, fewer + more, 0.5) > 1e-6,
        f"an item of {short} frames is masked in {np.mean(filled > 0):.0%} of calls, on {filled.mean():.1f} frames a "
        f"call; padded to {wide}, in {np.mean(padded > 0):.0%}, on {padded.mean():.1f}",
    )


@KIND.must()
def rest_untouched(trial: SpanMaskerTrial) -> None:
    """Real frames outside the masks keep their values.

    Training sees features that are scaled, shifted or rounded, and evaluation doesn't.
    """
    driver = Driver(trial)
    calls = driver.draws([3 * driver.length, 2 * driver.length], 40)
    draws = [draw for draws in calls for draw in draws if draw.cells.any()]
    if len(draws) < 5:
        raise NotApplicable("it hardly ever changes anything")
    least = min(draw.cells.mean() for draw in draws)
    expect(least < 0.95, f"whenever it changes an item, it changes at least {least:.0%} of its values")
    for draw in draws:
        before, after = draw.before[draw.cells], draw.after[draw.cells]
        # A mask hides what was there. By chance, 100 values correlate by 0.95 with probability below 1e-40.
        if not driver.warps and len(before) >= 100 and np.isfinite(after).all() and after.max() > after.min():
            expect(
                np.corrcoef(before, after)[0, 1] < 0.95,
                f"{len(before)} values are altered but not hidden, such as {before[0]:.7g} to {after[0]:.7g}",
            )


def _masks(driver: Driver, calls: int) -> Masks:
    return [[(draw.frames, draw.bands) for draw in draws] for draws in driver.draws([driver.length] * 4, calls)]


def _first_masked(calls: Masks) -> dict[str, list[list[int]]]:
    """For time and for frequency, where each row's first mask begins in each call; −1 if it has none."""
    return {
        f"the start of its {name} masks": [
            [int(row[axis].argmax()) if row[axis].any() else -1 for row in rows] for rows in calls
        ]
        for axis, name in enumerate(("time", "frequency"))
    }


@KIND.must()
def rows_differ(trial: SpanMaskerTrial) -> None:
    """Items of one batch draw their own masks.

    A batch gets one draw's worth of variety, however large it is.
    """
    driver = Driver(trial)
    calls = _masks(driver, 100)
    for source, firsts in _first_masked(calls).items():
        with contextlib.suppress(Skipped):  # Too few rows have masks of this sort.
            laws.distinct_rows([[first for first in rows if first >= 0] for rows in firsts], source)
    # Masks that never change have no spread to judge. Time masks decide; frequency masks only if there are no others.
    for axis, name in enumerate(("frames", "channels")):
        masks = [np.stack([row[axis] for row in rows]) for rows in calls]
        masks = [mask for mask in masks if mask.any()]
        # Even with two masks to choose from, four rows agree 10 times running with probability 1e-9.
        if len(masks) >= 10:
            differ = any((mask != mask[0]).any() for mask in masks)
            expect(differ, f"in each of {len(masks)} calls, all 4 items have the same {name} masked")
            return
    raise NotApplicable("it hardly ever masks anything")


@KIND.must()
def draws_ignore_place(trial: SpanMaskerTrial) -> None:
    """An item's masks don't follow from its place in the batch.

    A generator that starts anew in each call gives only as many masks as a batch has rows, for the whole run.
    """
    for source, firsts in _first_masked(_masks(Driver(trial), 30)).items():
        laws.draws_ignore_place(firsts, source)


@KIND.should()
def inputs_untouched(trial: SpanMaskerTrial) -> None:
    """`x` and `lengths` are as they were after the call.

    Masks pile up in cached features, or also hide the target that the model is to predict.
    """
    driver = Driver(trial)
    lengths = [2 * driver.length, driver.length]
    inputs = {"x": driver.batch(lengths).to(trial.device), "lengths": torch.tensor(lengths, device=trial.device)}
    for _ in range(40):
        laws.inputs_untouched(inputs, lambda: trial.call(*inputs.values()))


@KIND.should(pinned=[{"length": 5}, {"length": 1}])
def takes_tiny_items(trial: SpanMaskerTrial, length: int) -> None:
    """An item that is shorter than a span doesn't make it raise.

    One clipped recording ends the run.
    """
    driver = Driver(trial)
    x = driver.batch([driver.length, length])
    for _ in range(40):
        masked(trial, x, [driver.length, length])

"""What a module must do with a padded batch.

A batch's longest item comes first and fills it, unless a requirement says otherwise: sound code may count on both.
"""

import inspect
import math

import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.model_calls import gaussian, peak, rounding, steady_output
from audioref_conformance.kinds.models.padded_module.contract import KIND
from audioref_conformance.kinds.models.padded_module.driver import Driver, driver_of
from audioref_conformance.kinds.models.padded_module.traits import PaddedModuleTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect, expect_close, need

# An item is this much longer than the driver's unit, which the usual strides divide.
_EXTRA = st.integers(0, 47)


def _extras(*extras: int) -> list[dict[str, int]]:
    return [{"extra": extra} for extra in extras]


def _pair(driver: Driver, extra: int) -> tuple[list[Tensor], list[int]]:
    """A long item and a short one, and their lengths."""
    lengths = [2 * driver.unit, driver.unit + extra % driver.unit]
    driver.trial.step(f"lengths={lengths}")
    return [driver.item(seed, length) for seed, length in enumerate(lengths)], lengths


def _expect_frames(got: Tensor, expected: Tensor, what: str, allowance: float) -> None:
    """Compares the frames that both have: their number is for ``lengths_match`` to judge."""
    frames = min(len(got), len(expected))
    expect_close(got[:frames].movedim(0, -1), expected[:frames].movedim(0, -1), f"{what} (time last)", allowance)


@KIND.must(given={"extra": _EXTRA}, pinned=_extras(0, 1, 7), cost=16)
def ignores_padding(trial: PaddedModuleTrial, extra: int) -> None:
    """In evaluation mode, an item's real frames are the same alone and padded, whatever the padding holds.

    The model learns from how batches are put together, and gives other results when it is served one item at a time.
    """
    driver = driver_of(trial)
    items, lengths = _pair(driver, extra)
    alone, allowance = steady_output(trial, driver.own_frames, items[1], same_draws=False)
    padded = driver.run(driver.batch(items), lengths).real(1)
    _expect_frames(padded, alone, "padded with zeros, the short item's output", allowance)


@ignores_padding.also(pinned=_extras(0, 1))
def _whatever_it_holds(trial: PaddedModuleTrial, extra: int) -> None:
    if trial.traits.padding == "zeros":
        raise NotApplicable("the subject declares padding='zeros'")
    driver = driver_of(trial)
    items, lengths = _pair(driver, extra)
    frames = len(driver.own_frames(items[1]))

    def short_item(batch: Tensor) -> Tensor:
        return driver.run(batch, lengths).real(1)[:frames]

    expected, allowance = steady_output(trial, short_item, driver.batch(items), same_draws=True)
    got = short_item(driver.batch(items, junk=True))
    _expect_frames(got, expected, "with noise in place of zeros as padding, the short item's output", allowance)


@KIND.must()
def batch_independent(trial: PaddedModuleTrial) -> None:
    """In evaluation mode, an item's output doesn't depend on the other items, or on its place among them.

    Results change with the batch size and the order of the data, or go to another item's labels.
    """
    driver = driver_of(trial)
    first, item, last, loud, quiet = (driver.item(seed, driver.unit) for seed in range(5))

    def middle(batch: Tensor) -> Tensor:
        return driver.run(batch, [driver.unit] * 3).real(1)

    expected, allowance = steady_output(trial, middle, torch.stack([first, item, last]), same_draws=True)
    got = middle(torch.stack([4 * loud, item, quiet / 4]))
    _expect_frames(got, expected, "between other items of its length, an item's output", allowance)


@batch_independent.also()
def _alone(trial: PaddedModuleTrial) -> None:
    driver = driver_of(trial)
    items = [driver.item(seed, driver.unit) for seed in range(2)]
    alone, allowance = steady_output(trial, driver.own_frames, items[1], same_draws=False)
    got = driver.run(driver.batch(items), [driver.unit] * 2).real(1)
    _expect_frames(got, alone, "second in a batch without padding, an item's output", allowance)


@batch_independent.also()
def _in_any_order(trial: PaddedModuleTrial) -> None:
    driver = driver_of(trial)
    lengths = [2 * driver.unit, driver.unit * 3 // 2, driver.unit]
    batch = driver.batch([driver.item(seed, length) for seed, length in enumerate(lengths)])
    frames = len(driver.own_frames(batch[2, : driver.unit]))
    expected, allowance = steady_output(trial, lambda x: driver.run(x, lengths).y[:, :frames], batch, same_draws=False)
    order = [2, 0, 1]  # Not its own inverse, so that undoing a sort wrongly shows.
    trial.step(f"lengths={[lengths[row] for row in order]}")
    try:
        got = driver.run(batch[order], [lengths[row] for row in order])
    except Exception:
        raise NotApplicable("it takes only batches that are sorted by length") from None
    for place, row in enumerate(order):
        _expect_frames(got.real(place), expected[row], f"in an unsorted batch, row {place}'s output", allowance)


@KIND.must(given={"extra": _EXTRA}, pinned=_extras(0, 1, 2, 3, 7, 47), cost=16)
def lengths_match(trial: PaddedModuleTrial, extra: int) -> None:
    """The lengths or mask that it returns count as many frames as the item has alone, also when it is padded.

    The loss and later layers read padding as speech, or drop each item's end.
    """
    driver = driver_of(trial)
    items, lengths = _pair(driver, extra)
    alone = driver.alone(items[1])
    if alone.lengths is None:
        raise NotApplicable("it returns no lengths or mask for frames")
    frames, (counted,) = alone.y.shape[1], alone.lengths
    # Front ends blank a last, partial frame, or fill up to a round number.
    blank = trial.traits.takes_waves and alone.y[0, counted:].unique().numel() == 1
    expect(
        counted == frames or (0 < counted < frames and (blank or trial.traits.pads_output)),
        f"alone, an item of length {lengths[1]} gives {frames} frames, but is said to have {counted}",
    )
    padded = driver.run(driver.batch(items), lengths).lengths or []
    expect(
        padded[1:] == [counted],
        f"an item of length {lengths[1]} is said to have {counted} frames alone, but its batch's are {padded}",
    )


def _gradients(driver: Driver, items: list[Tensor], junk: bool = False) -> tuple[Tensor, dict[str, Tensor]]:
    """The real frames of a batch, and by name the gradients of a loss on them. The batch's is called "the input"."""
    frames = [len(driver.own_frames(item)) for item in items]
    batch, lengths = driver.batch(items, junk), [len(item) for item in items]
    driver.run(batch, lengths)
    try:
        output = driver.run(batch.requires_grad_(), lengths)
    except RuntimeError as error:
        raise NotApplicable(f"it takes no input that requires a gradient: {error}") from None
    real = torch.cat([output.real(row)[:count] for row, count in enumerate(frames)])
    if not real.requires_grad:
        raise NotApplicable("its output has no gradient")
    weights = {name.partition(".")[2]: each for name, each in driver.modules.named_parameters() if each.requires_grad}
    sources = {"the input": batch, **weights}
    found = torch.autograd.grad((real * gaussian(0, *real.shape)).sum(), list(sources.values()), allow_unused=True)
    return real.detach(), {name: each for name, each in zip(sources, found, strict=True) if each is not None}


def _input_gradient(driver: Driver, items: list[Tensor], junk: bool = False) -> Tensor:
    _, gradients = _gradients(driver, items, junk)
    if "the input" not in gradients:
        raise NotApplicable("no gradient reaches its input")
    return gradients["the input"]


@KIND.must(pinned=_extras(0, 1), applies={"padding": ["any"]})
def no_gradient_to_padding(trial: PaddedModuleTrial, extra: int) -> None:
    """A loss on the real frames has no gradient at the input's padding.

    The layers before it are trained to pass messages through frames that a lone item doesn't have.
    """
    driver = driver_of(trial)
    items, lengths = _pair(driver, extra)
    gradient = _input_gradient(driver, items, junk=True)
    leak = peak(gradient[1, lengths[1] :])
    expect(leak <= rounding(gradient), f"the gradient reaches {leak:.3g} on padding, and {peak(gradient):.3g} in all")


@KIND.must(pinned=[{"silent": False}, {"silent": True}])
def finite_gradients(trial: PaddedModuleTrial, silent: bool) -> None:
    """Real frames and their gradients are finite in a batch that is padded with zeros, also for a silent item.

    One NaN, even from a frame that the loss leaves out, reaches every weight at the next step.
    """
    driver = driver_of(trial)
    items, _ = _pair(driver, 0)
    if silent:
        items[1] = torch.zeros_like(items[1])
    real, gradients = _gradients(driver, items)
    if silent and (trial.traits.takes_waves or driver.time_axis is not None):
        # Front ends and normalisers mostly come first, where nothing needs this gradient. Pooling never does.
        gradients.pop("the input", None)
    laws.finite({"the output": real} | {f"the gradient of {name}": each for name, each in gradients.items()})


@KIND.must(pinned=[{"share": share} for share in (0.5, 0.52, 0.8)])
def causal(trial: PaddedModuleTrial, share: float) -> None:
    """No frame depends on input that lies more than the declared `look_ahead` beyond its own stride.

    The model trains on a future that it won't have when it streams.
    """
    look_ahead = trial.traits.look_ahead
    if look_ahead is None:
        raise NotApplicable("the subject declares no look_ahead")
    driver = driver_of(trial)
    length = driver.unit * (3 + 2 * look_ahead // driver.unit)
    start = round(share * length)
    settled = math.floor((start - look_ahead) * driver.rate + 1e-9)
    if driver.time_axis is None or settled < 1:
        raise NotApplicable("its output has too few frames")
    item = driver.item(0, length)
    expected, allowance = steady_output(trial, lambda x: driver.alone(x).y[0, :settled], item, same_draws=True)
    got = driver.alone(torch.cat([item[:start], 3 * driver.item(1, length - start)])).y[0]
    _expect_frames(got, expected, f"with other input from {start} on, the output before frame {settled}", allowance)


@KIND.must(pinned=[{"stream": 1}, {"stream": 2}])
def streams(trial: PaddedModuleTrial, stream: int) -> None:
    """Chunks give the frames that the whole gives. `f.stream(chunk, state)` returns `(y, state)`, and starts from None.

    The deployed model is not the one that was trained and evaluated.
    """
    driver = driver_of(trial)
    need(driver.function, "stream")
    try:
        inspect.signature(driver.function.stream).bind("chunk", "state")
    except TypeError:
        raise NotApplicable("its `stream` doesn't take (chunk, state)") from None
    size = trial.traits.chunk or driver.unit // 3
    item = driver.item(stream, size * math.ceil((2 * driver.unit + (trial.traits.look_ahead or 0)) / size))
    whole, allowance = steady_output(trial, lambda x: driver.alone(x).real(0), item, same_draws=False)
    pieces, state = [], None
    for chunk in item.split(size):
        with torch.no_grad():
            y, state = driver.function.stream(driver.laid_out(chunk[None]), state)
        pieces.append(driver.frames_first(y)[0])
    got = pieces[-1] if driver.time_axis is None else torch.cat(pieces)
    # The frames that wait for their look-ahead, or for the rest of their window, never come.
    waiting = math.ceil(((trial.traits.look_ahead or 0) + size) * driver.rate)
    expect(0 <= len(whole) - len(got) <= waiting, f"chunks of {size} give {len(got)} frames, the whole {len(whole)}")
    _expect_frames(got, whole, f"in chunks of {size}, the output", allowance)


@KIND.should()
def input_gradient_on_silence(trial: PaddedModuleTrial) -> None:
    """A silent item's gradient at the input is finite.

    Behind a trained layer, or inside a loss, a front end or normaliser turns the weights before it to NaN.
    """
    driver = driver_of(trial)
    (long, short), _ = _pair(driver, 0)
    laws.finite({"the gradient of the input": _input_gradient(driver, [long, torch.zeros_like(short)])})


@KIND.should()
def eval_repeats(trial: PaddedModuleTrial) -> None:
    """In evaluation mode, two calls on one input give the same output.

    Dropout that stays on makes validation noisy, and worse than the model is.
    """
    driver = driver_of(trial)
    item = driver.item(0, driver.unit)
    first, second = (driver.alone(item).real(0) for _ in range(2))
    _expect_frames(second, first, "the second call's output", rounding(first))


@KIND.should()
def statistics_ignore_padding(trial: PaddedModuleTrial) -> None:
    """In training, batch normalisation takes its statistics over real frames.

    The statistics follow the share of padding, and don't suit an item that is served alone.
    """
    driver = Driver(trial)
    layers = [layer for layer in driver.modules.modules() if getattr(layer, "running_mean", None) is not None]
    if not layers:
        raise NotApplicable("it keeps no running statistics")
    items, lengths = _pair(driver, 0)
    frames = len(driver.own_frames(items[1]))
    for layer in layers:
        layer.train()
    batch = driver.batch(items)
    expected, allowance = steady_output(trial, lambda x: driver.run(x, lengths).y[:, :frames], batch, same_draws=False)
    try:
        got = driver.run(torch.cat([batch, torch.zeros_like(batch)], 1), lengths).y
    except Exception:
        got = driver.run(driver.batch(items, junk=True), lengths).y  # It takes only a batch that an item fills.
    _expect_frames(got[0], expected[0], "with other padding, the long item's output in training", allowance)


@KIND.should(pinned=_extras(1, 2, 3), applies={"length": [None]})
def takes_any_length(trial: PaddedModuleTrial, extra: int) -> None:
    """It takes a batch whose width isn't a multiple of its stride.

    A run ends at the first batch of another width, as when a mask is a frame shorter than what it masks.
    """
    driver = driver_of(trial)
    lengths = [driver.unit + extra, driver.unit]
    trial.step(f"lengths={lengths}")
    driver.run(driver.batch([driver.item(seed, length) for seed, length in enumerate(lengths)]), lengths)


@KIND.should()
def survives_short_item(trial: PaddedModuleTrial) -> None:
    """An item of length 1 beside a longer one gives finite frames, and no negative length.

    One clipped recording ends the run, or makes its batch's loss NaN.
    """
    driver = driver_of(trial)
    output = driver.run(driver.batch([driver.item(0, driver.unit), driver.item(1, 2)[:1]]), [driver.unit, 1])
    if output.lengths and output.lengths[1] < 0:
        raise Violation(f"an item of length 1 is said to have {output.lengths[1]} frames")
    laws.finite({"the long item's output": output.real(0), "the short item's output": output.real(1)[:1]})

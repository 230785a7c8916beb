"""What a module must do with a padded batch.

A batch's longest item comes first and fills it, unless a requirement says otherwise: sound code may count on both.
"""

import inspect
import math

import torch
from hypothesis import strategies as st
from torch import Tensor

from audioref_conformance import laws
from audioref_conformance.kinds.model_calls import AWKWARD_SHARES, gradients_of, lengths_in_ratio, weights_of
from audioref_conformance.kinds.models.padded_module.contract import KIND
from audioref_conformance.kinds.models.padded_module.driver import Driver, driver_of
from audioref_conformance.kinds.models.padded_module.traits import PaddedModuleTrial
from audioref_conformance.kinds.toolkit import NotApplicable, Violation, expect, need
from audioref_conformance.laws.rounding import gaussian, peak, rounding, steady_output

# An item is this much longer than the driver's unit, which the usual strides divide.
_EXTRA = st.integers(0, 47)
_SHARES = [{"share": share} for share in AWKWARD_SHARES]


def _extras(*extras: int) -> list[dict[str, int]]:
    return [{"extra": extra} for extra in extras]


def _items(driver: Driver, lengths: list[int]) -> list[Tensor]:
    driver.trial.step(f"lengths={lengths}")
    return [driver.item(seed, length) for seed, length in enumerate(lengths)]


def _pair(driver: Driver, extra: int) -> list[Tensor]:
    """A long item and a short one."""
    return _items(driver, [2 * driver.unit, driver.unit + extra % driver.unit])


def _pair_in_ratio(driver: Driver, share: tuple[int, int]) -> list[Tensor]:
    """A long item, and a short one that fills ``share`` of it."""
    items = _items(driver, lengths_in_ratio(share, driver.unit))
    driver.alone(items[0])  # Leaves out a width that the subject refuses.
    return items


def _lengths(items: list[Tensor]) -> list[int]:
    return [len(item) for item in items]


@KIND.must(given={"extra": _EXTRA}, pinned=_extras(0, 1, 7), cost=16)
def ignores_padding(trial: PaddedModuleTrial, extra: int) -> None:
    """In evaluation mode, an item's real frames are the same alone and padded, whatever the padding holds.

    The model learns from how batches are put together, and gives other results when it is served one item at a time.
    """
    driver = driver_of(trial)
    _expect_same_when_padded(driver, _pair(driver, extra))


def _expect_same_when_padded(driver: Driver, items: list[Tensor]) -> None:
    batch, lengths = driver.batch(items), _lengths(items)
    laws.ignores_padding_amount(driver.own_frames, items[1], lambda: driver.run(batch, lengths).real(1))


@ignores_padding.also(pinned=_SHARES)
def _where_shares_round_wrongly(trial: PaddedModuleTrial, share: tuple[int, int]) -> None:
    driver = driver_of(trial)
    _expect_same_when_padded(driver, _pair_in_ratio(driver, share))


@ignores_padding.also(pinned=_extras(0, 1))
def _whatever_it_holds(trial: PaddedModuleTrial, extra: int) -> None:
    driver = driver_of(trial)
    if trial.traits.padding == "zeros" or driver.traits.vocabulary:
        raise NotApplicable("its padding holds one value")
    items = _pair(driver, extra)
    frames, batch, lengths = driver.own_frames(items[1]).shape[-1], driver.batch(items), _lengths(items)
    padding = torch.zeros_like(batch, dtype=torch.bool)
    padding[1, lengths[1] :] = True
    filler = driver.batch(items, junk=True)
    laws.ignores_padding_values(lambda x: driver.run(x, lengths).real(1)[..., :frames], batch, padding, filler)


@KIND.must()
def batch_independent(trial: PaddedModuleTrial) -> None:
    """In evaluation mode, an item's output doesn't depend on the other items, or on its place among them.

    Results change with the batch size and the order of the data, or go to another item's labels.
    """
    driver = driver_of(trial)
    lengths = [driver.unit] * 3
    laws.rows_independent(lambda x: driver.run(x, lengths).real(1), driver.batch(_items(driver, lengths)), row=1)


@batch_independent.also()
def _alone(trial: PaddedModuleTrial) -> None:
    driver = driver_of(trial)
    lengths = [driver.unit] * 2
    batch, what = driver.batch(_items(driver, lengths)), "second in a batch without padding, an item's output"
    laws.same_output(driver.own_frames, batch[1], lambda: driver.run(batch, lengths).real(1), what, same_draws=False)


@batch_independent.also()
def _in_any_order(trial: PaddedModuleTrial) -> None:
    driver = driver_of(trial)
    lengths = [2 * driver.unit, driver.unit * 3 // 2, driver.unit]
    batch = driver.batch(_items(driver, lengths))
    frames = driver.own_frames(batch[2, : driver.unit]).shape[-1]
    expected, allowance = steady_output(lambda x: driver.run(x, lengths).y[..., :frames], batch, same_draws=False)
    order = [2, 0, 1]  # Not its own inverse, so that undoing a sort wrongly shows.
    trial.step(f"then lengths={[lengths[row] for row in order]}")
    try:
        got = driver.run(batch[order], [lengths[row] for row in order])
    except Exception:
        raise NotApplicable("it takes only batches that are sorted by length") from None
    for place, row in enumerate(order):
        laws.same_frames(got.real(place), expected[row], f"in an unsorted batch, row {place}'s output", allowance)


@KIND.must(given={"extra": _EXTRA}, pinned=_extras(0, 1, 2, 3, 7, 47), cost=16)
def lengths_match(trial: PaddedModuleTrial, extra: int) -> None:
    """The lengths or mask that it returns count as many frames as the item has alone, also when it is padded.

    The loss and later layers read padding as speech, or drop each item's end.
    """
    driver = driver_of(trial)
    _expect_lengths(driver, _pair(driver, extra))


@lengths_match.also(pinned=_SHARES)
def _from_shares(trial: PaddedModuleTrial, share: tuple[int, int]) -> None:
    driver = driver_of(trial)
    _expect_lengths(driver, _pair_in_ratio(driver, share))


def _expect_lengths(driver: Driver, items: list[Tensor]) -> None:
    alone, lengths = driver.alone(items[1]), _lengths(items)
    if alone.lengths is None:
        raise NotApplicable("it returns no lengths or mask for frames")
    frames, (counted,) = alone.y.shape[-1], alone.lengths
    # Front ends blank a last, partial frame, or fill up to a round number.
    blank = driver.traits.takes_waves and alone.y[0, ..., counted:].unique().numel() == 1
    expect(
        counted == frames or (0 < counted < frames and (blank or driver.traits.pads_output)),
        f"alone, an item of length {lengths[1]} gives {frames} frames, but is said to have {counted}",
    )
    padded = driver.run(driver.batch(items), lengths).lengths or []
    expect(
        padded[1:] == [counted],
        f"an item of length {lengths[1]} is said to have {counted} frames alone, but its batch's are {padded}",
    )


def _gradients(driver: Driver, items: list[Tensor], junk: bool = False) -> tuple[Tensor, dict[str, Tensor]]:
    """The real frames of a batch, and by name the gradients of a loss on them. The batch's is called "the input"."""
    frames = [driver.own_frames(item).shape[-1] for item in items]
    batch, lengths = driver.batch(items, junk), _lengths(items)
    driver.run(batch, lengths)
    try:
        output = driver.run(batch.requires_grad_(not driver.traits.vocabulary), lengths, graph=True)
    except RuntimeError as error:
        raise NotApplicable(f"it takes no input that requires a gradient: {error}") from None
    real = torch.cat([output.real(row)[..., :count] for row, count in enumerate(frames)], -1)
    if not real.requires_grad:
        raise NotApplicable("its output has no gradient")
    objective = (real * gaussian(0, *real.shape)).sum()
    return real.detach(), gradients_of(objective, {"the input": batch, **weights_of(driver.modules)})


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
    items = _pair(driver, extra)
    gradient = _input_gradient(driver, items, junk=True)
    leak = peak(gradient[1, len(items[1]) :])
    expect(leak <= rounding(gradient), f"the gradient reaches {leak:.3g} on padding, and {peak(gradient):.3g} in all")


@KIND.must(pinned=[{"silent": False}, {"silent": True}])
def finite_gradients(trial: PaddedModuleTrial, silent: bool) -> None:
    """Real frames and their gradients are finite in a batch that is padded with zeros, also for a silent item.

    One NaN, even from a frame that the loss leaves out, reaches every weight at the next step.
    """
    driver = driver_of(trial)
    items = _pair(driver, 0)
    if silent and not driver.traits.vocabulary:
        items[1] = torch.zeros_like(items[1])
    real, gradients = _gradients(driver, items)
    if silent and (driver.traits.takes_waves or driver.time_axis is not None):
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
    changed = torch.cat([item[:start], driver.junk(length - start)])

    def early_frames(x: Tensor) -> Tensor:
        return driver.alone(x).y[0, ..., :settled]

    what = f"with other input from {start} on, the output before frame {settled}"
    laws.same_output(early_frames, item, lambda: early_frames(changed), what, same_draws=True)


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
    size = trial.traits.chunk or driver.usual_chunk
    item = driver.item(stream, size * math.ceil((2 * driver.unit + (trial.traits.look_ahead or 0)) / size))
    whole, allowance = steady_output(lambda x: driver.alone(x).real(0), item, same_draws=False)
    pieces, state = [], None
    for chunk in item.split(size):
        piece, state = driver.stream(chunk, state)
        pieces.append(piece)
    got = pieces[-1] if driver.time_axis is None else torch.cat(pieces, -1)
    frames, wanted = got.shape[-1], whole.shape[-1]
    # The frames that wait for their look-ahead, or for the rest of their window, never come.
    waiting = math.ceil(((trial.traits.look_ahead or 0) + size) * driver.rate)
    expect(0 <= wanted - frames <= waiting, f"chunks of {size} give {frames} frames, the whole {wanted}")
    laws.same_frames(got, whole, f"in chunks of {size}, the output", allowance)


@KIND.should()
def input_gradient_on_silence(trial: PaddedModuleTrial) -> None:
    """A silent item's gradient at the input is finite.

    Behind a trained layer, or inside a loss, a front end or normaliser turns the weights before it to NaN.
    """
    driver = driver_of(trial)
    long, short = _pair(driver, 0)
    laws.finite({"the gradient of the input": _input_gradient(driver, [long, torch.zeros_like(short)])})


@KIND.should()
def eval_repeats(trial: PaddedModuleTrial) -> None:
    """In evaluation mode, two calls on one input give the same output.

    Dropout that stays on makes validation noisy, and worse than the model is.
    """
    driver = driver_of(trial)
    item = driver.item(0, driver.unit)
    first, second = (driver.alone(item).real(0) for _ in range(2))
    laws.same_frames(second, first, "the second call's output", rounding(first))


@KIND.should()
def statistics_ignore_padding(trial: PaddedModuleTrial) -> None:
    """In training, batch normalisation takes its statistics over real frames.

    The statistics follow the share of padding, and don't suit an item that is served alone.
    """
    driver = Driver(trial)
    layers = [layer for layer in driver.modules.modules() if getattr(layer, "running_mean", None) is not None]
    if not layers:
        raise NotApplicable("it keeps no running statistics")
    items = _pair(driver, 0)
    frames, lengths = driver.own_frames(items[1]).shape[-1], _lengths(items)
    for layer in layers:
        layer.train()
    batch = driver.batch(items)
    expected, allowance = steady_output(lambda x: driver.run(x, lengths).y[..., :frames], batch, same_draws=False)
    try:
        got = driver.run(torch.cat([batch, torch.full_like(batch, driver.pad_value)], 1), lengths).y
    except Exception:
        got = driver.run(driver.batch(items, junk=True), lengths).y  # It takes only a batch that an item fills.
    laws.same_frames(got[0], expected[0], "with other padding, the long item's output in training", allowance)


@KIND.should(pinned=_extras(1, 2, 3), applies={"length": [None]})
def takes_any_length(trial: PaddedModuleTrial, extra: int) -> None:
    """It takes a batch whose width isn't a multiple of its stride.

    A run ends at the first batch of another width, as when a mask is a frame shorter than what it masks.
    """
    driver = driver_of(trial)
    lengths = [driver.unit + extra, driver.unit]
    driver.run(driver.batch(_items(driver, lengths)), lengths)


@KIND.should()
def survives_short_item(trial: PaddedModuleTrial) -> None:
    """An item of length 1 beside a longer one gives finite frames, and no negative length.

    One clipped recording ends the run, or makes its batch's loss NaN.
    """
    driver = driver_of(trial)
    output = driver.run(driver.batch([driver.item(0, driver.unit), driver.item(1, 2)[:1]]), [driver.unit, 1])
    if output.lengths and output.lengths[1] < 0:
        raise Violation(f"an item of length 1 is said to have {output.lengths[1]} frames")
    laws.finite({"the long item's output": output.real(0), "the short item's output": output.real(1)[..., :1]})

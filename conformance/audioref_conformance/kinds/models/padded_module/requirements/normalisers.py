"""What a normaliser that learns the statistics of a corpus must do."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _NormBase

from audioref_conformance.kinds.models.padded_module.contract import KIND
from audioref_conformance.kinds.models.padded_module.driver import Driver, driver_of
from audioref_conformance.kinds.models.padded_module.traits import PaddedModuleTrial
from audioref_conformance.kinds.toolkit import NotApplicable, expect
from audioref_conformance.laws.rounding import fixed_draws

Batches = Sequence[Sequence[Tensor]]

# As a share of the deviation. Dividing by n − 1 in each item of 48 frames moves a deviation by 1% at most.
_TOLERANCE = 0.03


def _statistics(driver: Driver) -> Tensor:
    """(2, channels): the mean and the deviation by which it normalises an item in evaluation mode."""
    item = driver.item(0, driver.unit)
    y = driver.alone(item).real(0).double()
    if y.numel() == item.numel() and y.shape[-1] == len(item):
        x, y = item.double().reshape(len(item), -1).T, y.reshape(-1, len(item))
        deviation = x.std(1) / y.std(1)
        mean = x.mean(1) - deviation * y.mean(1)
        if ((x - mean[:, None]) / deviation[:, None] - y).abs().max() < 1e-3 * y.std():
            return torch.stack([mean, deviation])
    raise NotApplicable("it does more than shift and scale each channel")


def _learned(trial: PaddedModuleTrial, batches: Batches) -> Tensor:
    """The statistics of a new subject, after it was called on ``batches`` of items in training mode."""
    with fixed_draws():
        driver = Driver(trial)
        driver.modules.train()
        for items in batches:
            driver.run(driver.batch(items), [len(item) for item in items])
        driver.modules.eval()
        return _statistics(driver)


def _alike(first: Tensor, second: Tensor, tolerance: float = _TOLERANCE) -> bool:
    return bool(((first - second).abs() <= tolerance * second[1]).all())


def _expect_alike(got: Tensor, expected: Tensor, ways: tuple[str, str]) -> None:
    channel = int(((got - expected).abs() / expected[1]).amax(0).argmax())
    told = [f"a mean of {each[0, channel]:.3g} and a deviation of {each[1, channel]:.3g}" for each in (got, expected)]
    expect(_alike(got, expected), f"channel {channel} learns {told[0]} {ways[0]}, but {told[1]} {ways[1]}")


def _recordings(driver: Driver) -> list[Tensor]:
    """Four items, longest first, whose offsets spread more widely than the frames of any one."""
    if driver.traits.vocabulary or any(isinstance(layer, _NormBase) for layer in driver.modules.modules()):
        raise NotApplicable("it is no corpus normaliser")
    _statistics(driver)
    items = [driver.item(0, units * driver.unit).roll(units, 0) for units in (3, 3, 1, 1)]
    return [item + offset * item.std() for item, offset in zip(items, (0, 1, 4, 6), strict=True)]


@KIND.must()
def pools_statistics(trial: PaddedModuleTrial) -> None:
    """A normaliser that learns in training gets the mean and deviation of all real frames, however they were batched.

    An average of each recording's own deviation leaves out how recordings differ, so the features have the wrong
    scale, and another one for each batch size.
    """
    driver = driver_of(trial)
    items = _recordings(driver)
    frames = torch.cat(items)
    mixed = frames[torch.randperm(len(frames), generator=torch.Generator().manual_seed(0))].chunk(4)
    # Each batch holds the same frames either way, so a moving average passes too.
    untrained, expected = _learned(trial, []), _learned(trial, [mixed] * 8)
    if _alike(expected, untrained, 1e-4):
        raise NotApplicable("it learns no statistics")
    if not _alike(_learned(trial, [mixed] * 8), expected, 1e-4):
        raise NotApplicable("the adapter gives a normaliser that has learned from earlier calls")
    ways = "from four recordings", "from the same frames, shuffled among the rows"
    _expect_alike(_learned(trial, [items] * 8), expected, ways)

    long, short = items[:2], items[2:]
    by_length = _learned(trial, [long, short] * 4)
    if _alike(_learned(trial, [long] * 4 + [short] * 4), by_length, 1e-4):  # It forgets nothing.
        ways = "from batches of two recordings", "from batches of all four"
        _expect_alike(by_length, _learned(trial, [items] * 4), ways)

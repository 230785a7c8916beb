"""What a loss that takes lengths must do with a padded batch."""

import math
from dataclasses import dataclass
from statistics import variance
from typing import Any

import hypothesis
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from audioref_conformance.kinds.model_calls import AWKWARD_SHARES, lengths_in_ratio
from audioref_conformance.kinds.signal.audio_loss.contract import KIND
from audioref_conformance.kinds.signal.audio_loss.driver import ROUNDING, Driver, driver_of
from audioref_conformance.kinds.signal.audio_loss.inputs import make_pair
from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTrial
from audioref_conformance.kinds.toolkit import NotApplicable, expect
from audioref_conformance.laws.rounding import gaussian

# Of a transcript's labels, for each share of frames. They round as those do.
_LABELS = dict(zip(AWKWARD_SHARES, [(41, 1), (21, 12)], strict=True))
# A random loss is averaged over so many seeds. Student's t at 23 degrees of freedom exceeds 8 with a chance of 4e-8.
_SEEDS, _STANDARD_ERRORS = 24, 8


@dataclass
class _Padded:
    """A long item and a short one: each as a pair in a batch of one, and together, padded with zeros."""

    items: list[tuple[Tensor, Tensor]]
    estimate: Tensor
    target: Tensor
    lengths: list[int]


def _shares(trial: AudioLossTrial) -> list[dict[str, Any]]:
    """One sample more or less doesn't show in a loss on waves."""
    return [{"share": share} for share in [(1, 2), *(() if trial.traits.takes == "waves" else AWKWARD_SHARES)]]


def _padded(driver: Driver, share: tuple[int, int]) -> _Padded:
    if not driver.takes_lengths:
        raise NotApplicable("it takes no lengths")
    is_usual = share not in AWKWARD_SHARES
    lengths = [2 * driver.length, driver.length] if is_usual else lengths_in_ratio(share, max(48, driver.length))
    labels = _LABELS.get(share, (None, None))
    has_labels = driver.traits.takes == "transcripts" and not is_usual
    driver.trial.step(f"lengths={lengths}" + (f", label lengths={list(labels)}" if has_labels else ""))
    pairs = [make_pair(driver.traits, 2, length, 10, count) for length, count in zip(lengths, labels, strict=True)]
    items = [(estimate[[row]], target[[row]]) for row, (estimate, target) in enumerate(pairs)]
    try:
        for item in () if is_usual else items:
            driver.value(*_twice(item))
    except Exception:
        driver.trial.remark("it raises on some lengths, which were left out")
        hypothesis.reject()
    estimate, target = (pad_sequence([item[side][0] for item in items], batch_first=True) for side in (0, 1))
    return _Padded(items, estimate, target, lengths)


def _twice(item: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor, list[int]]:
    """A batch of two copies, so that a sum over items compares as a mean does."""
    return item[0][[0, 0]], item[1][[0, 0]], [item[0].shape[1]] * 2


@KIND.must(pinned=_shares)
def ignores_padding(trial: AudioLossTrial, share: tuple[int, int]) -> None:
    """Given lengths, an item counts the same alone and padded: all its frames and labels, and none of its padding.

    The model is trained on what it gives beyond an item's end, and padding dilutes the loss of short items.
    """
    driver = driver_of(trial)
    batch = _padded(driver, share)
    if trial.traits.takes == "conditions":  # The encoder before a flow has masked them.
        raise NotApplicable("its conditions are padded with zeros")
    # Only the estimate's: a model fills its padding, and a collater leaves the target's at 0.
    filled = batch.estimate.clone()
    noise = gaussian(1, *filled[1, batch.lengths[1] :].shape)
    filled[1, batch.lengths[1] :] = noise.abs() if filled.min() >= 0 else noise
    clean, changed = (driver.value(estimate, batch.target, batch.lengths) for estimate in (batch.estimate, filled))
    expect(
        math.isclose(clean, changed, rel_tol=ROUNDING if trial.traits.takes == "waves" else 1e-5),
        f"the loss is {clean:.6g} with zeros in the estimate's padding, and {changed:.6g} with noise",
    )


@ignores_padding.also(pinned=_shares)
def _however_much(trial: AudioLossTrial, share: tuple[int, int]) -> None:
    driver = driver_of(trial)
    batch = _padded(driver, share)
    is_random = driver.is_random(*_twice(batch.items[1])[:2])
    calls = [(batch.estimate, batch.target, batch.lengths), *map(_twice, batch.items)]
    values = [[driver.value(*call, seed=seed) for seed in range(_SEEDS if is_random else 1)] for call in calls]
    together, *own = (sum(each) / len(each) for each in values)
    if not all(map(math.isfinite, own)):
        raise NotApplicable("its value isn't finite without padding")
    # Items may be weighted equally or by length. The 2% is for the frames that straddle an item's end.
    slack = 0.02 * max(map(abs, own))
    if is_random and math.isfinite(together):
        slack += _STANDARD_ERRORS * math.sqrt((variance(values[0]) + max(map(variance, values[1:]))) / _SEEDS)
    expect(
        min(own) - slack <= together <= max(own) + slack,
        f"without padding the items score {own[0]:.4g} and {own[1]:.4g}, but in one batch {together:.4g}",
    )


@ignores_padding.also(pinned=_shares)
def _to_the_last_frame(trial: AudioLossTrial, share: tuple[int, int]) -> None:
    driver = driver_of(trial)
    batch = _padded(driver, share)
    if trial.traits.takes == "waves" or trial.traits.pooled or driver.is_random(*_twice(batch.items[1])[:2]):
        raise NotApplicable("a last sample hardly counts, and a random or pooled loss may leave a frame out")

    def counts(side: int, estimate: Tensor, target: Tensor, lengths: list[int]) -> bool:
        """Whether the loss notices when the short item's last frame (side 0) or label (side 1) changes."""
        changed = [estimate.clone(), target.clone()]
        last = batch.items[1][side].shape[1] - 1
        changed[side][1, last] = target[1, last] % 2 + 1 if side else estimate[1, last] / 2
        before, after = driver.value(estimate, target, lengths), driver.value(changed[0], changed[1], lengths)
        # Alone it must count clearly, so that rounding can't hide it beside the long item.
        return not math.isclose(before, after, rel_tol=0 if lengths == batch.lengths else 1e-4)

    for side, name in enumerate(["frame", "label"] if trial.traits.takes == "transcripts" else ["frame"]):
        if counts(side, *_twice(batch.items[1])):
            lost = f"the short item's last {name} counts when it is alone, but not when it is padded"
            expect(counts(side, batch.estimate, batch.target, batch.lengths), lost)

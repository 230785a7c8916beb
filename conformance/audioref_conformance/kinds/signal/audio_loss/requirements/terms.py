"""What a loss that returns its parts must do."""

import itertools

import torch
from torch import Tensor

from audioref_conformance.kinds.signal.audio_loss.contract import KIND
from audioref_conformance.kinds.signal.audio_loss.driver import ROUNDING, Driver, driver_of
from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTrial
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect
from audioref_conformance.laws.rounding import gaussian

# A central difference over this share of a direction is right to about 1e-3 in float32.
_STEP = 1e-2


def _terms(driver: Driver, estimate: Tensor, target: Tensor) -> tuple[float, dict[str, float]]:
    """The total, and each term times its declared weight, or else times 1."""
    total, parts = driver.call(estimate, target)
    weights = driver.traits.term_weights or {name: 1 for name in parts if name not in ("loss", "total")}
    if not weights:
        raise NotApplicable("it returns no parts")
    # A term without weight is often left out.
    missing = [name for name, weight in weights.items() if weight and name not in parts]
    expect(not missing, f"term_weights has {brief(missing)}, but the parts that it returns are {brief(list(parts))}")
    return float(total.detach()), {name: weight * parts[name] for name, weight in weights.items() if weight}


def _expect_sum(trial: AudioLossTrial, snr_db: int, advice: str = "") -> None:
    driver = driver_of(trial)
    total, terms = _terms(driver, *driver.pair(2, snr_db))
    listed = ", ".join(f"{name} {term:.6g}" for name, term in terms.items())
    expect(
        abs(total - sum(terms.values())) <= ROUNDING * sum(map(abs, terms.values())),
        f"the total is {total:.6g}, but its terms ({listed}) add up to {sum(terms.values()):.6g}{advice}",
    )


@KIND.must(pinned=[{"snr_db": 0}, {"snr_db": 20}])
def weights_hold(trial: AudioLossTrial, snr_db: int) -> None:
    """The total is the sum of the parts that it returns, each times its weight in `term_weights`.

    A term is dropped or weighted twice, so the model is trained on another loss than the recipe and the logs say.
    """
    if not trial.traits.term_weights:
        raise NotApplicable("the subject declares no term_weights")
    _expect_sum(trial, snr_db)


@KIND.should(pinned=[{"snr_db": 0}, {"snr_db": 20}], applies={"term_weights": [None]})
def parts_add_up(trial: AudioLossTrial, snr_db: int) -> None:
    """Without `term_weights`, the parts that it returns add up to the total.

    The logged curves don't show what the model is trained on.
    """
    _expect_sum(trial, snr_db, ". If the parts are unweighted, declare term_weights")


@KIND.must()
def terms_train(trial: AudioLossTrial) -> None:
    """Each weighted term that follows the estimate is in the total's gradient.

    A term that is detached, or summed as a Python number, is logged and never trained on.
    """
    driver = driver_of(trial)
    estimate, target = driver.pair(2, 5)
    total, terms = _terms(driver, estimate, target)
    if not trial.traits.term_weights and abs(total - sum(terms.values())) > ROUNDING * abs(total):
        raise NotApplicable("its parts don't add up, so some may be no terms")
    # Parts are mostly detached for logging, so their slopes are measured, along directions in which losses change.
    error = estimate - driver.pair(2, 40)[0]
    directions = [error, estimate, error * (gaussian(2, *error.shape) > 0), estimate * (error > 0)]
    gradient = driver.gradient(estimate, target)[1].double()
    trained = torch.stack([(gradient * direction).sum() for direction in directions])
    sides = [[_terms(driver, estimate + step * each, target)[1] for each in directions] for step in (_STEP, -_STEP)]
    slopes = {
        name: torch.tensor([(up[name] - down[name]) / (2 * _STEP) for up, down in zip(*sides, strict=True)])
        for name in terms
    }
    shortfall = sum(slopes.values()) - trained
    if not shortfall.norm() > 0.01 * sum(slope.norm() for slope in slopes.values()):
        return
    # Kinks and deliberate stops bend a gradient too, so only a shortfall that some terms explain counts.
    for names in (names for count in (1, 2, 3) for names in itertools.combinations(terms, count)):
        unexplained = shortfall - sum(slopes[name] for name in names)
        expect(
            unexplained.norm() > 0.05 * shortfall.norm(),
            f"the total's gradient is what it would be without {' and '.join(map(repr, names))}",
        )
    raise NotApplicable("its gradient isn't the slope of its terms, so no one term can be told from it")

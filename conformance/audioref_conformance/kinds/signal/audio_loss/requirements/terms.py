"""What a loss that returns its parts must do."""

import itertools

import torch
from torch import Tensor

from audioref_conformance.kinds.model_calls import gradients_of
from audioref_conformance.kinds.signal.audio_loss.contract import KIND
from audioref_conformance.kinds.signal.audio_loss.driver import ROUNDING, Driver, driver_of
from audioref_conformance.kinds.signal.audio_loss.traits import AudioLossTrial
from audioref_conformance.kinds.toolkit import NotApplicable, brief, expect
from audioref_conformance.laws.rounding import gaussian

# The share of a direction over which a central difference is taken. On log spectra, it is right to about 0.3%.
_STEP = 3e-3


def _terms(driver: Driver, estimate: Tensor, target: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """The total, and each term times its declared weight, or else times 1."""
    total, parts = driver.call(estimate, target)
    weights = driver.traits.term_weights or {name: 1 for name in parts if name not in ("loss", "total")}
    if not weights:
        raise NotApplicable("it returns no parts")
    # A term without weight is often left out.
    missing = [name for name, weight in weights.items() if weight and name not in parts]
    expect(not missing, f"term_weights has {brief(missing)}, but the parts that it returns are {brief(list(parts))}")
    return total, {name: weight * parts[name].double() for name, weight in weights.items() if weight}


def _add_up(total: Tensor, terms: dict[str, Tensor]) -> bool:
    return bool(abs(total - sum(terms.values())) <= ROUNDING * sum(term.abs() for term in terms.values()))


def _expect_sum(trial: AudioLossTrial, snr_db: int, advice: str = "") -> None:
    driver = driver_of(trial)
    total, terms = _terms(driver, *driver.pair(2, snr_db))
    listed = ", ".join(f"{name} {term.item():.6g}" for name, term in terms.items())
    added = sum(term.item() for term in terms.values())
    found = f"the total is {total.item():.6g}, but its terms ({listed}) add up to {added:.6g}"
    expect(_add_up(total, terms), found + advice)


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
    leaf = estimate.clone().requires_grad_()
    total, terms = _terms(driver, leaf, target)
    if not (trial.traits.term_weights or _add_up(total, terms)):
        raise NotApplicable("its parts don't add up, so some may be no terms")
    # Directions along which losses change. At random, a long wave would show next to no slope.
    error = estimate - driver.pair(2, 40)[0]
    directions = [error, estimate, error * (gaussian(2, *error.shape) > 0), estimate * (error > 0)]
    sides = [[_terms(driver, estimate + step * each, target)[1] for each in directions] for step in (_STEP, -_STEP)]

    def by_autograd(value: Tensor) -> Tensor:
        gradient = gradients_of(value, {"estimate": leaf}).get("estimate", torch.zeros_like(leaf)).double()
        return torch.stack([(gradient * direction).sum() for direction in directions])

    def by_differences(name: str) -> Tensor:
        return torch.stack([up[name] - down[name] for up, down in zip(*sides, strict=True)]).detach() / (2 * _STEP)

    # Parts are often detached for logging, and then their slopes can only be measured.
    slopes = {name: by_autograd(term) if term.requires_grad else by_differences(name) for name, term in terms.items()}
    shortfall = sum(slopes.values()) - by_autograd(total)
    slack = sum((1e-4 if terms[name].requires_grad else 1e-2) * slope.norm() for name, slope in slopes.items())
    if not shortfall.norm() > slack:
        return
    # Kinks and deliberate stops bend a gradient too, so only a shortfall that some terms explain counts.
    for names in (names for count in (1, 2, 3) for names in itertools.combinations(terms, count)):
        unexplained = shortfall - sum(slopes[name] for name in names)
        expect(
            unexplained.norm() > 0.05 * shortfall.norm(),
            f"the total's gradient is what it would be without {' and '.join(map(repr, names))}",
        )
    raise NotApplicable("its gradient isn't the slope of its terms, so no one term can be told from it")

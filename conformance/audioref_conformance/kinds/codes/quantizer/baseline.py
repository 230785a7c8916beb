"""Compares two quantisers for ``audioref diff --against``."""

from typing import Any

from audioref_conformance.kinds.codes.driver import PLAIN_SIZE
from audioref_conformance.kinds.codes.quantizer.contract import KIND
from audioref_conformance.kinds.codes.quantizer.driver import Driver
from audioref_conformance.kinds.codes.quantizer.traits import QuantizerTrial
from audioref_conformance.kinds.codes.same_codes import MODES, compare_calls
from audioref_conformance.kinds.same_weights import other_trial


@KIND.baseline(tolerance=0, takes_against=True, pinned=MODES)
def _beside_another(trial: QuantizerTrial, mode: str) -> tuple[Any, Any]:
    drivers = [Driver(each, size=PLAIN_SIZE) for each in (trial, other_trial(trial))]
    for driver in drivers:
        driver.warm_up()
    return compare_calls(drivers, lambda driver: [driver.hooks["codebook"]()], Driver.call, mode)

"""The reference's front end and normaliser as subjects."""

from typing import Any

from audioref import LogMel, standardize
from audioref_conformance.kinds.models.padded_module.contract import KIND


@KIND.reference(layout="BT")
def padded_log_mel() -> Any:
    return LogMel(16000, n_fft=512, win_length=400, hop_length=160, n_mels=40)


@KIND.reference(layout="BDT")
def standardized() -> Any:
    return standardize

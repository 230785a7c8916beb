"""The reference's stack collater, and what ``audioref diff`` compares a subject with."""

from typing import Any

import audioref
from audioref_conformance.kinds.data.stack_collater.contract import KIND
from audioref_conformance.kinds.data.stack_collater.driver import make_items, stacked
from audioref_conformance.kinds.data.stack_collater.requirements import BATCHES
from audioref_conformance.kinds.data.stack_collater.traits import StackCollaterTrial


@KIND.reference()
def collate_skip_none(items: list[Any]) -> Any:
    return audioref.collate_skip_none(items)


@KIND.baseline(tolerance=0, **BATCHES)
def _both(trial: StackCollaterTrial, readable: list[bool]) -> tuple[Any, Any]:
    return stacked(trial, readable), tuple(audioref.collate_skip_none(make_items(trial, readable)))

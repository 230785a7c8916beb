"""When a launch has shown enough."""

from collections.abc import Sequence

from audioref_conformance.rehearsal.events import Progress
from audioref_conformance.rehearsal.settings import EPOCHS, MOST_UPDATES, UPDATES_AFTER_CHECKPOINT, Orders

_FEWEST_UPDATES = 5
_UPDATES_WITHOUT_EPOCHS = 12


def awaited(orders: Orders, updates: int, progress: Progress, checkpoints: Sequence[int]) -> list[str]:
    """What is still to be seen. ``checkpoints`` has the update after which each was written."""
    if orders.resumed:
        return _more(UPDATES_AFTER_CHECKPOINT - updates, "update")
    if orders.settings.steps:
        return _more(orders.settings.steps - updates, "update")
    if updates >= MOST_UPDATES:
        return []
    wishes = _more(EPOCHS - len(progress.epochs), "epoch") if progress.has_epochs else []
    if not checkpoints:
        wishes.append("a checkpoint")
    fewest = _FEWEST_UPDATES if progress.has_epochs else _UPDATES_WITHOUT_EPOCHS
    # A checkpoint after the second epoch shows more than one after the first, when little has changed.
    marks = [*checkpoints[:1], *progress.epochs[EPOCHS - 1 :]]
    return wishes or _more(max(fewest, max(marks) + UPDATES_AFTER_CHECKPOINT) - updates, "update")


def _more(count: int, unit: str) -> list[str]:
    return [f"{count} more {unit}{'s' * (count > 1)}"] if count > 0 else []

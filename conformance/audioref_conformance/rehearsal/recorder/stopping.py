"""Stops a rank once it has shown enough. Ranks count alike, so they all stop after the same update."""

import sys
import time
from typing import Any, NoReturn

from audioref_conformance.rehearsal import goals
from audioref_conformance.rehearsal.events import Progress, SkipsEveryStep, Stopped
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.optimizers import steps_of
from audioref_conformance.rehearsal.recorder.passes import Pass, training_ends_epochs
from audioref_conformance.rehearsal.settings import MOST_SKIPS


class _Latest:
    step = 0


@moments.fetch_began.listen
def _stop_between_batches(this_pass: Pass) -> None:
    if this_pass.trained and not this_pass.is_at_end and _has_shown_enough():
        _stop()


@moments.step_began.listen
def _stop_before_next_update(optimizer: Any) -> None:
    if steps_of(optimizer) >= run.updates and _has_shown_enough():
        _stop()


@moments.backward_began.listen
def _stop_if_stuck(*_: Any) -> None:
    if run.attempts - _Latest.step > MOST_SKIPS:
        tell(SkipsEveryStep())
        _stop()


@moments.step_ended.listen
def _tell_of_progress(optimizer: Any) -> None:
    _Latest.step = run.attempts
    tell(_progress())


def _progress() -> Progress:
    return Progress(run.epochs, run.first_epochs, training_ends_epochs())


def _has_shown_enough() -> bool:
    orders = run.orders
    if orders.time_is_up.exists() and run.updates >= int(orders.time_is_up.read_text()):
        return True
    checkpoints = orders.workspace.snapshot_updates()
    return not goals.awaited(orders, run.updates, _progress(), checkpoints)


def _stop() -> NoReturn:
    moments.run_ending()
    sys.stdout.flush()
    tell(Stopped())
    while True:  # Leaving would make the launcher or the other ranks report a failure.
        time.sleep(60)

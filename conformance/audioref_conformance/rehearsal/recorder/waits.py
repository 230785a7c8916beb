"""Tells where the host has waited for a simulated device, from one step to the next."""

import contextlib
from typing import Any

from audioref_conformance.engine import simulated
from audioref_conformance.rehearsal import lines
from audioref_conformance.rehearsal.events import Waited
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.recorder import moments

_for_good = contextlib.ExitStack()


def _line() -> str:
    """Under a trainer the user's line may be no more than ``fit()``, so a library's own is given too."""
    own, innermost = lines.line_here(), lines.line_here(libraries_too=True)
    return own if own == innermost else f"{own} (in {innermost})"


if simulated.is_on():
    _counts = _for_good.enter_context(simulated.count(_line))

    @moments.step_ended.listen
    def _tell_of_waits(optimizer: Any) -> None:
        tell(Waited(dict(_counts.causes)))
        _counts.causes.clear()

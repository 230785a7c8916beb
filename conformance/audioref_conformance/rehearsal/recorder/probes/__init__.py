"""Probes try the run on other data. Each works in a forked copy of rank 0, and so leaves the run as it was."""

from typing import Any

from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.moments import run
from audioref_conformance.rehearsal.recorder.passes import Pass, has_trained_on
from audioref_conformance.rehearsal.recorder.probes import copies, models, silence
from audioref_conformance.rehearsal.recorder.ranks import is_first_rank


class _Plan:
    # How many batches the script takes before its first backward pass, and of which pass. Some trainers read ahead.
    lookahead = 1
    first_pass: Pass | None = None
    is_done = False


@moments.fetch_ended.listen_openly
def _probe_once(this_pass: Pass, batch: Any) -> None:
    if not run.backwards:
        _Plan.lookahead, _Plan.first_pass = this_pass.fetched, this_pass
    if _Plan.is_done or not (run.updates and has_trained_on(this_pass)):
        return
    _Plan.is_done, settings = True, run.orders.settings
    # A process that has used a real GPU can't be forked.
    if settings.probes and settings.device != "cuda" and is_first_rank() and not run.orders.resumed:
        runs_out = bool(_Plan.first_pass and _Plan.first_pass.ended and _Plan.first_pass.fetched == _Plan.lookahead)
        for probe in (models, silence):
            if moments.observe(probe.suits, batch) and copies.become_copy(
                probe.CLAIMS, batch, _Plan.lookahead, runs_out
            ):
                return probe.begin(batch)

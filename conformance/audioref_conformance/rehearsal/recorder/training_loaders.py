"""Gives each training loader of rank 0 to listeners, once."""

from typing import Any

from torch.utils.data import DataLoader

from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.passes import Pass, has_trained_on
from audioref_conformance.rehearsal.recorder.ranks import is_first_rank

# (its LoaderFacts, the loader): a backward pass is about to follow one of its batches.
trained_on = moments.Moment()

# By line and class of dataset, since a script may make its loader anew for each epoch.
_waiting: dict[tuple[str, str], tuple[Pass, DataLoader | None]] = {}
_given: set[tuple[str, str]] = set()


@moments.fetch_ended.listen
def _note_loader(this_pass: Pass, batch: Any) -> None:
    if (key := (this_pass.facts.line, this_pass.facts.dataset)) not in _given:
        _waiting[key] = this_pass, this_pass.loader()


@moments.backward_began.listen
def _give_loaders(*_: Any) -> None:
    for key, (this_pass, loader) in _waiting.items():
        if loader is not None and is_first_rank() and has_trained_on(this_pass):
            _given.add(key)
            trained_on(this_pass.facts, loader)
    _waiting.clear()

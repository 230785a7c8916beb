"""Gives each training loader of rank 0 to listeners, once."""

from typing import Any

from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter

from audioref_conformance.rehearsal.patching import Function, around
from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.loaders import as_known
from audioref_conformance.rehearsal.recorder.passes import Pass, has_trained_on
from audioref_conformance.rehearsal.recorder.ranks import is_first_rank

# (its LoaderFacts, the loader): a backward pass is about to follow one of its batches.
trained_on = moments.Moment()

# By line and class of dataset, since a script may make its loader anew for each epoch.
_waiting: dict[tuple[str, str], tuple[Pass, DataLoader]] = {}
_given: set[tuple[str, str]] = set()


@around(_BaseDataLoaderIter, "__init__")
def _keep_loader(real: Function, iterator: Any, loader: DataLoader) -> None:
    real(iterator, loader)
    iterator.rehearsed_loader = as_known(loader)


@moments.fetch_ended.listen
def _note_loader(this_pass: Pass, batch: Any) -> None:
    if (key := (this_pass.facts.line, this_pass.facts.dataset)) not in _given:
        _waiting[key] = this_pass, this_pass.iterator().rehearsed_loader  # type: ignore[union-attr]


@moments.backward_began.listen
def _give_loaders(*_: Any) -> None:
    for key, (this_pass, loader) in _waiting.items():
        if is_first_rank() and has_trained_on(this_pass):
            _given.add(key)
            trained_on(this_pass.facts, loader)
    _waiting.clear()

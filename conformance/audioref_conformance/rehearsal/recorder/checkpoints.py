"""Tells of checkpoints that are written and read, and keeps the script's files as they were after each."""

import os
import pickle
import shutil
from collections.abc import Mapping
from typing import Any

import torch

from audioref_conformance.rehearsal import guard, lines
from audioref_conformance.rehearsal.events import Opened, Saved
from audioref_conformance.rehearsal.files import take_snapshot
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function, after_import, around
from audioref_conformance.rehearsal.recorder import moments
from audioref_conformance.rehearsal.recorder.moments import observe, run
from audioref_conformance.rehearsal.recorder.optimizers import all_weights, trained_parameters
from audioref_conformance.rehearsal.recorder.state import current_state
from audioref_conformance.rehearsal.recorder.tensors import quick_digest, tensors_in
from audioref_conformance.rehearsal.settings import UPDATES_AFTER_CHECKPOINT


class _Pending:
    # Saved to memory, as Lightning does, and not yet written to a file.
    save: Saved | None = None
    snapshot_of: int | None = None


def _save(real: Function, contents: Any = None, f: Any = None, *args: Any, **kwargs: Any) -> Any:
    contents = kwargs.pop("obj", contents)
    if not run.loading:
        observe(_tell_of_save, contents, f)
    return real(contents, f, *args, **kwargs)


around(torch.serialization, "save")(_save)
torch.save = torch.serialization.save


@around(pickle, "dump")
def _dump(real: Function, obj: Any, file: Any, *args: Any, **kwargs: Any) -> None:
    if not run.loading and isinstance(getattr(file, "name", None), str) and observe(_holds_weights, obj):
        observe(_tell_of_save, obj, file)
    real(obj, file, *args, **kwargs)


def _holds_weights(contents: Any) -> bool:
    return next(tensors_in(contents), None) is not None


@after_import("safetensors.torch")
def _watch_safetensors(module: Any) -> None:
    @around(module, "save_file")
    def save_file(real: Function, tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
        if not run.loading:
            observe(_tell_of_save, tensors, filename)
        return real(tensors, filename, *args, **kwargs)


def _tell_of_save(contents: Any, file: Any) -> None:
    if not run.updates:
        return
    trained = {(each.shape, quick_digest(each)) for each in trained_parameters()}
    shapes = {shape for shape, _ in trained}
    holds_parameters = any((t.shape, quick_digest(t)) in trained for t in tensors_in(contents) if t.shape in shapes)
    holds_optimizer = _holds_optimizer(contents)
    if not (holds_parameters or holds_optimizer):
        return
    path = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    saved = Saved(
        "", lines.line_here(), holds_parameters, holds_optimizer, all_weights(), current_state(True), run.skips
    )
    _Pending.save = saved
    if isinstance(path, str | os.PathLike):
        _note_open(os.fspath(path), writing=True)


def _holds_optimizer(contents: Any, depth: int = 4) -> bool:
    if isinstance(contents, Mapping):
        if "param_groups" in contents:
            return True
        contents = list(contents.values())
    parts = contents if isinstance(contents, list | tuple) and depth else ()
    return isinstance(contents, torch.optim.Optimizer) or any(_holds_optimizer(part, depth - 1) for part in parts)


def _note_open(path: str, writing: bool) -> None:
    if writing and (saved := _Pending.save):
        _Pending.save, _Pending.snapshot_of, saved.path = None, run.updates, os.path.realpath(path)
        tell(saved)
    elif not writing and run.orders.resumed and (real := os.path.realpath(path)) in run.orders.checkpoint_files:
        tell(Opened(real))


guard.open_listeners.append(_note_open)


@moments.step_began.listen
def _keep_files(optimizer: Any) -> None:
    """By its next step, every rank has finished writing."""
    update, _Pending.snapshot_of, _Pending.save = _Pending.snapshot_of, None, None
    if update is None or run.orders.resumed:
        return
    tell(current_state(with_averages=True))  # Those that are still there were not made for the checkpoint alone.
    workspace = run.orders.workspace
    claim = workspace.snapshots / f"{update}.claimed"
    try:
        claim.touch(exist_ok=False)
    except FileExistsError:
        return  # Another rank takes it.
    take_snapshot(workspace, unfinished := workspace.snapshots / f"{update}.unfinished")
    unfinished.rename(workspace.snapshots / str(update))
    for old in workspace.snapshot_updates()[: -UPDATES_AFTER_CHECKPOINT - 2]:
        shutil.rmtree(workspace.snapshots / str(old), ignore_errors=True)

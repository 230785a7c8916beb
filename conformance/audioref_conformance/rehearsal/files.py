"""The files that a rehearsed script has written: saving them at a checkpoint, putting them back, and clearing up."""

import os
import shutil
from pathlib import Path

from audioref_conformance.rehearsal.settings import Workspace


def under(folder: Path, path: str | Path) -> Path:
    """The place of an absolute path in a folder that mirrors the file system."""
    return folder / Path(path).relative_to("/")


def new_paths(workspace: Workspace) -> list[str]:
    """All that the script has made, or was about to, in the user's folders."""
    return [os.fsdecode(path) for path in workspace.list_of_new_paths.read_bytes().split(b"\0")[:-1]]


def _new_trees(workspace: Workspace) -> list[Path]:
    paths = set(map(Path, new_paths(workspace)))
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def _all_trees(workspace: Workspace) -> list[Path]:
    return [workspace.out, workspace.private_copies, *_new_trees(workspace)]


def take_snapshot(workspace: Workspace, snapshot: Path) -> None:
    for path in _all_trees(workspace):
        _copy(path, under(snapshot, path))


def restore(workspace: Workspace, snapshot: Path | None) -> None:
    """Make the script's files what they were at ``snapshot``, or before its first launch."""
    for path in _all_trees(workspace):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif os.path.lexists(path):
            path.unlink()
        if snapshot:
            _copy(under(snapshot, path), path)
    workspace.out.mkdir(exist_ok=True)


def clear_up(workspace: Workspace) -> None:
    """Move what the script has made out of the user's folders, and delete what only the rehearsal needed."""
    for path in _new_trees(workspace):
        if os.path.lexists(path):
            destination = under(workspace.moved, path)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, destination)
    for folder in (workspace.snapshots, workspace.temporary, workspace.boot):
        shutil.rmtree(folder, ignore_errors=True)


def moved_paths(workspace: Workspace) -> list[Path]:
    """After ``clear_up``, where the files that it moved had been."""
    return [path for path in _new_trees(workspace) if os.path.lexists(under(workspace.moved, path))]


def _copy(source: Path, destination: Path) -> None:
    if not os.path.lexists(source):
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, destination, symlinks=True, copy_function=_copy_file)
    else:
        _copy_file(source, destination)


def _copy_file(source: str | Path, destination: str | Path) -> None:
    if os.path.islink(source) or os.path.isfile(source):  # Not a socket, nor what has just been deleted.
        shutil.copy2(source, destination, follow_symlinks=False)

"""Keeps the script from harming the user's files.

A file that existed before is written as a private copy. Where that can't be done, as for deleting it, an audit hook
ends the process first. New files are listed before they are made, so that they can be moved away even after a kill.
"""

import builtins
import functools
import io
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from audioref_conformance.rehearsal import lines, native_writers, programs
from audioref_conformance.rehearsal.events import Moved, Refused
from audioref_conformance.rehearsal.files import new_paths, under
from audioref_conformance.rehearsal.log import tell
from audioref_conformance.rehearsal.patching import Function
from audioref_conformance.rehearsal.settings import Workspace

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_DATASETS_CACHE", "TORCH_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR")
_CACHES_AT_HOME = (".cache", ".triton", ".nv", ".matplotlib", ".config/matplotlib", "Library/Caches")
# By audit event: what it does to its first argument, and where it has the descriptor of a folder.
_CHANGES = {
    "os.remove": ("delete", 1),
    "os.rmdir": ("delete", 1),
    "shutil.rmtree": ("delete", None),
    "os.rename": ("rename", 2),
    "os.link": ("link to", 2),
    "os.truncate": ("truncate", None),
    "os.chmod": ("change the mode of", 2),
    "os.chown": ("change the owner of", 3),
    "os.utime": ("change the time of", 3),
}
# By audit event: which argument it makes, and where it has the descriptor of a folder.
_MAKES = {"os.mkdir": (0, 2), "os.rename": (1, 3), "os.link": (1, 3), "os.symlink": (1, 2)}
_FOLLOW_LINKS = {"os.truncate", "os.chmod", "os.chown", "os.utime"}

# Each is told the path of every file that is opened, and whether for writing.
open_listeners: list[Callable[[str, bool], None]] = []
# Each is called before any file is written, made, moved or deleted.
change_listeners: list[Callable[[], None]] = []


class Guard:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._open = workspace, os.open
        caches = [*filter(None, map(os.environ.get, _CACHE_VARIABLES)), *(f"~/{name}" for name in _CACHES_AT_HOME)]
        folders = [Path(os.path.realpath(os.path.expanduser(cache))) for cache in caches]
        folders = [folder for folder in folders if not Path.cwd().is_relative_to(folder)]
        self._free = tuple(f"{folder}/" for folder in [workspace.root, "/proc", "/sys", *folders])
        self._new: set[str] = set()

    def path_to_write(self, path: Any) -> Any:
        """Where to write in place of ``path``, which may be a descriptor or a file object."""
        if not _is_path(path) or self._may_change(real := _resolved(path), makes=True) or not os.path.isfile(real):
            return path
        copy = under(self._workspace.private_copies, real)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copy2(real, f"{copy}.{os.getpid()}"), copy)
        return str(copy)

    def path_to_read(self, path: Any) -> Any:
        if not (_is_path(path) and os.path.isdir(self._workspace.private_copies)):
            return path
        copy = under(self._workspace.private_copies, _resolved(path))
        return str(copy) if copy.is_file() else path

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            self._audit_open(args[0], bool(args[2] & _WRITING))
        elif event == "shutil.move":
            tell(Moved(_resolved(args[0]), _resolved(args[1])))
        elif event in _CHANGES or event in _MAKES:
            self._audit_change(event, args)
        elif event in ("os.system", "subprocess.Popen"):
            for action, path in programs.effects(event, args):
                self._audit_program(action, _resolved(path, follow=action == "write"))

    def _audit_program(self, action: str, path: str) -> None:
        while action == "write" and not os.path.lexists(os.path.dirname(path)):  # As for mkdir -p.
            path = os.path.dirname(path)
        if not self._may_change(path, makes=action == "write") and not path.startswith("/dev/"):
            _refuse(action.replace("write", "overwrite"), path)

    def _audit_open(self, path: Any, writing: bool) -> None:
        if not _is_path(path):
            return
        if writing and not self._may_change(real := _resolved(path), makes=True) and os.path.isfile(real):
            _refuse("overwrite", real)
        for listener in open_listeners:
            listener(os.fsdecode(path), writing)

    def _audit_change(self, event: str, args: tuple[Any, ...]) -> None:
        def argument(place: int, folder_place: int | None) -> str | None:
            folder = None if folder_place is None else args[folder_place]
            if not _is_path(args[place]) or (folder not in (None, -1) and not os.path.isabs(args[place])):
                return None  # Its whole tree has been judged, as by rmtree.
            return _resolved(args[place], follow=event in _FOLLOW_LINKS)

        source = argument(0, _CHANGES[event][1]) if event in _CHANGES else None
        if source and not self._may_change(source):
            _refuse(_CHANGES[event][0], source)
        made = argument(*_MAKES[event]) if event in _MAKES else None
        if made and not self._may_change(made, makes=True) and event == "os.rename":
            _refuse("replace", made)
        if source and made and event == "os.rename":
            tell(Moved(source, made))

    def _may_change(self, path: str, makes: bool = False) -> bool:
        for listener in change_listeners if "/__pycache__" not in path else ():
            listener()
        is_shared_memory = path.startswith("/dev/shm/") and path.count("/") == 3
        if f"{path}/".startswith(self._free) or "/__pycache__/" in f"{path}/" or is_shared_memory or self._is_new(path):
            return True
        if os.path.lexists(path):
            self._new.update(new_paths(self._workspace))  # Another process may have made it.
            return self._is_new(path)
        if makes:
            listing = self._open(self._workspace.list_of_new_paths, os.O_WRONLY | os.O_APPEND)
            os.write(listing, os.fsencode(path) + b"\0")
            os.close(listing)
            self._new.add(path)
        return True

    def _is_new(self, path: str) -> bool:
        return path in self._new or any(str(parent) in self._new for parent in Path(path).parents)


class _StandIn:
    """Like the built-in that it replaces, and unlike a function, it doesn't become a method when a class holds it."""

    def __init__(self, real: Function, wrapper: Function) -> None:
        functools.update_wrapper(self, real)
        self._call = functools.partial(wrapper, real)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__  # type: ignore[attr-defined]


def start(workspace: Workspace) -> None:
    guard = Guard(workspace)

    def open_file(real: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        writing = not set(mode).isdisjoint("wax+")
        return real(guard.path_to_write(file) if writing else guard.path_to_read(file), mode, *args, **kwargs)

    def open_descriptor(real: Function, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("dir_fd") is None:
            path = guard.path_to_write(path) if flags & _WRITING else guard.path_to_read(path)
        return real(path, flags, *args, **kwargs)

    def change(real: Function, path: Any, *args: Any, **kwargs: Any) -> Any:
        return real(guard.path_to_write(path) if os.path.isfile(path) else path, *args, **kwargs)

    def rename(real: Function, src: Any, dst: Any, **kwargs: Any) -> None:
        replaces_a_file = os.path.isfile(dst) and not os.path.islink(dst)
        if replaces_a_file and (copy := guard.path_to_write(dst)) is not dst:
            shutil.move(src, copy)  # It may lie on another file system.
        else:
            real(src, dst, **kwargs)

    builtins.open = io.open = _StandIn(io.open, open_file)  # type: ignore[assignment]
    wrappers = {"open": open_descriptor, "chmod": change, "utime": change, "rename": rename, "replace": rename}
    for name, wrapper in wrappers.items():
        real = getattr(os, name)
        setattr(os, name, stand_in := _StandIn(real, wrapper))  # type: ignore[arg-type]
        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if real in abilities:
                abilities.add(stand_in)
    native_writers.redirect(guard.path_to_write, guard.path_to_read)
    sys.addaudithook(guard.audit)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _resolved(path: Any, follow: bool = True) -> str:
    folder, name = os.path.split(os.fsdecode(path).rstrip("/") or "/")
    if follow or name in ("", ".", ".."):
        return os.path.realpath(os.fsdecode(path))
    return os.path.join(os.path.realpath(folder), name)


def _refuse(action: str, path: str) -> NoReturn:
    # An exception could be swallowed, and the script would go on as if the file were gone.
    tell(Refused(action, path, lines.line_here()))
    os._exit(2)

"""A process that clears up after a rehearsal however that ends, even by SIGKILL: it waits for its input to close."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from audioref_conformance.rehearsal.files import clear_up
from audioref_conformance.rehearsal.processes import end_processes
from audioref_conformance.rehearsal.settings import Workspace

# All that the recorder needs beside torch and what torch brings.
_LENT_PACKAGES = (__package__.partition(".")[0], "lazy_loader")


@contextlib.contextmanager
def guarded_workspace() -> Iterator[Workspace]:
    """A new workspace. After the block no process of it is left, and none of its files in the user's folders."""
    workspace = Workspace(Path(tempfile.mkdtemp(prefix="audioref-")).resolve())
    for folder in (workspace.out, workspace.snapshots, workspace.temporary, workspace.boot / "packages"):
        folder.mkdir(parents=True)
    workspace.list_of_new_paths.touch()
    shutil.copy(Path(__file__).with_name("sitecustomize.py"), workspace.boot)
    for name in _LENT_PACKAGES:
        (workspace.boot / "packages" / name).symlink_to(Path(find_spec(name).origin).parent)  # type: ignore
    command = [sys.executable, "-m", __name__, str(workspace.root)]
    warden = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield workspace
    finally:
        warden.communicate()


if __name__ == "__main__":
    sys.stdin.read()
    end_processes(Workspace(Path(sys.argv[1])))
    clear_up(Workspace(Path(sys.argv[1])))

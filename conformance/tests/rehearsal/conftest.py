import sys
import tempfile
import textwrap

import pytest

import audioref_conformance as ac


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The user's folder, which is the working directory. Workspaces go beside it, where pytest clears them away."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # Not under tmp_path, whose length leaves no room for the name of a socket.
    with tempfile.TemporaryDirectory() as short:
        monkeypatch.setenv("TMPDIR", short)
        monkeypatch.setattr(tempfile, "tempdir", short)
        yield folder


@pytest.fixture
def rehearse(project):
    """Rehearses a script, given as its text."""

    def run(script, *arguments, launcher=(), **flags):
        (project / "train.py").write_text(textwrap.dedent(script))
        return ac.rehearse([sys.executable, *launcher, "train.py", *arguments], **flags)

    return run

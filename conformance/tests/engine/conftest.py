import json
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

HEADER = "import os, time\nimport audioref, audioref_conformance as ac\n"


@pytest.fixture
def write(tmp_path):
    """Writes a file under the test's folder. Python files begin with the usual imports."""

    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(HEADER * name.endswith(".py") + textwrap.dedent(text), encoding="utf-8")
        return path

    return write_file


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in the test's folder, as a user would."""

    def run(*arguments, cwd=tmp_path):
        command = [sys.executable, "-m", "audioref_conformance", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300, check=False)
        saved = tmp_path / "out.json"
        document = json.loads(saved.read_text()) if saved.exists() else {"subjects": []}
        results = {s["name"]: {result["id"]: result for result in s["results"]} for s in document["subjects"]}
        return SimpleNamespace(code=done.returncode, out=done.stdout, err=done.stderr, json=document, results=results)

    return run

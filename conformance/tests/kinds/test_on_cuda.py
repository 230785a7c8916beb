"""The suite on a real GPU, so that `pytest -m cuda` is every CUDA check there is."""

import json
import os
import subprocess
import sys

import pytest

from audioref_conformance.cli import main

pytestmark = pytest.mark.cuda


def test_the_reference_passes_on_cuda(pytestconfig):
    results = pytestconfig.rootpath / "results" / "cuda.json"
    results.parent.mkdir(exist_ok=True)
    assert main(["check", "--device", "cuda", "--strict", "--json", str(results)]) == 0
    assert json.loads(results.read_text())["environment"]["device"] == "cuda"


def test_the_faults_are_caught_on_cuda():
    faults = os.path.join(os.path.dirname(__file__), "test_faults.py")
    command = [sys.executable, "-m", "pytest", "-q", f"{faults}::test_a_fault_is_caught"]
    assert subprocess.run(command, env=os.environ | {"AUDIOREF_DEVICE": "cuda"}, check=False).returncode == 0

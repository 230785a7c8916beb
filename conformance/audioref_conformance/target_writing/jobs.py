"""Hands the parts to the process that fits them, and takes its adapters back."""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from audioref_conformance.rehearsal.launching import TRACKERS_OFF
from audioref_conformance.rehearsal.parts import Part
from audioref_conformance.rehearsal.settings import VARIABLE, Workspace
from audioref_conformance.rehearsal.warden import guarded_workspace
from audioref_conformance.target_writing.evidence import Evidence
from audioref_conformance.target_writing.source import Adapter

SECONDS_FOR_A_PART = 300


def job_file(workspace: Workspace) -> Path:
    return workspace.root / "job"


def answer_file(workspace: Workspace, number: int) -> Path:
    return workspace.root / f"answer-{number}"


def fitted(evidence: Evidence, jobs: Sequence[tuple[Part, Adapter]]) -> list[Adapter]:
    """Each part comes with a blank adapter, which names its kind."""
    with guarded_workspace() as workspace:
        job_file(workspace).write_bytes(pickle.dumps((evidence, jobs)))
        own = {VARIABLE: str(job_file(workspace)), "TMPDIR": str(workspace.temporary), "CUDA_VISIBLE_DEVICES": ""}
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-m", f"{__package__}.fitting", str(workspace.root)],
                env=os.environ | TRACKERS_OFF | own,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=SECONDS_FOR_A_PART * (len(jobs) + 1),
                check=False,
            )
    lost = "its first call hung, ended its process, or was about to delete or change one of your files"
    files = [answer_file(workspace, number) for number in range(len(jobs))]
    adapters = [
        pickle.loads(file.read_bytes()) if file.exists() else replace(blank, unfit=lost)
        for file, (_, blank) in zip(files, jobs, strict=True)
    ]
    shutil.rmtree(workspace.root)
    return adapters

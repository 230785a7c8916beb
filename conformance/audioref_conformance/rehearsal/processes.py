"""Finds and ends the processes of a rehearsal, also those that a launcher has put in sessions of their own."""

import contextlib
import os
import time
from pathlib import Path

import psutil

from audioref_conformance.rehearsal.settings import VARIABLE, Workspace


def processes_of(workspace: Workspace) -> list[psutil.Process]:
    """Those whose environment names the workspace, and all that they have started."""
    found: dict[int, psutil.Process] = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid not in found and Path(process.environ().get(VARIABLE, "")).parent == workspace.root:
                found |= {each.pid: each for each in [process, *process.children(recursive=True)]}
    return [process for process in found.values() if process.pid != os.getpid() and _is_alive(process)]


def end_processes(workspace: Workspace) -> None:
    """With SIGKILL, so that no handler saves a checkpoint or asks to be queued again."""
    while processes := processes_of(workspace):
        # Frozen first, or one would see another die, and report that as its own failure.
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    action(process)
        while any(map(_is_alive, processes)):
            time.sleep(0.02)


def cpu_seconds(processes: list[psutil.Process]) -> dict[int, float]:
    seconds = {}
    for process in processes:
        with contextlib.suppress(psutil.Error):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

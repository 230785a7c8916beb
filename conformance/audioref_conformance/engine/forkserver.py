"""The parent of every worker. It imports torch once, forks on request, and kills what is left when its caller goes.

It never runs a subject, a torch operation or CUDA, so forking it is safe; and since it waits on a socket that closes
when its caller ends in any way, no worker outlives the run.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import shutil
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path

_LINUX = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36
_WORKER = "audioref_conformance.engine.worker"


def serve(descriptor: int, scratch: str) -> None:
    control = Connection(descriptor)
    workers: set[int] = set()
    if _LINUX:
        # Orphans of a killed worker come to this process, which can then wait for them.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        while True:
            request, argument = control.recv()
            if request == "start":
                channel = recv_handle(control)
                _preload([_WORKER, *argument])
                workers.add(pid := _fork_worker(control, channel, Path(scratch)))
                control.send(pid)
            else:
                workers.discard(argument)
                control.send(_kill_group(argument))
    except (EOFError, OSError):
        pass
    finally:
        for pid in workers:
            _kill_group(pid)
        while strays := _children():
            for pid in strays:
                _kill_group(pid)
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _preload(modules: list[str]) -> None:
    # Elsewhere, system libraries that torch loads don't survive a fork.
    for module in modules if _LINUX else []:
        with contextlib.suppress(Exception):  # The worker meets the same error, and can report it.
            importlib.import_module(module)
    gc.freeze()


def _fork_worker(control: Connection, channel: int, scratch: Path) -> int:
    if pid := os.fork():
        os.close(channel)
        return pid
    try:
        # A group and not a session, whose leader may not call os.setpgrp(), as some training scripts do.
        os.setpgid(0, 0)
        control.close()
        log = os.open(scratch / f"{os.getpid()}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        importlib.import_module(_WORKER).serve(Connection(channel), scratch)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _kill_group(pid: int) -> int:
    """Kill a child and all that it started, and return its exit code; a signal gives a negative one."""
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    code = 0
    with contextlib.suppress(ChildProcessError):
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        while True:
            os.waitpid(-pid, 0)
    return code


def _children() -> list[int]:
    """On Linux, these include descendants that left their worker's group."""
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(stat.parent.name))
    return children

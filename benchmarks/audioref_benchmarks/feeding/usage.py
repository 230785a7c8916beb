"""Clocks that other programs' load doesn't move: CPU time, and the time that a thread is blocked."""

import contextlib
import multiprocessing.queues
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import psutil

from audioref_conformance.engine.feeding import blocked_seconds


class Waits:
    """``seconds`` is how long this thread was blocked on other threads and processes, while ``counted``."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._owner = os.getpid(), threading.get_ident()

    @contextlib.contextmanager
    def counted(self) -> Iterator[None]:
        # Queues, futures and pools all wait in one of these two.
        queue, condition = multiprocessing.queues.Queue, threading.Condition
        with (
            mock.patch.object(queue, "get", self._counting(queue.get)),
            mock.patch.object(condition, "wait", self._counting(condition.wait)),
        ):
            yield

    def _counting(self, wait: Callable[..., Any]) -> Callable[..., Any]:
        def counting_wait(*args: Any, **kwargs: Any) -> Any:
            if (os.getpid(), threading.get_ident()) != self._owner:
                return wait(*args, **kwargs)
            before, began = self.seconds, blocked_seconds()
            try:
                return wait(*args, **kwargs)
            finally:
                # Not `+=`: a wait within this one has been added already.
                self.seconds = before + blocked_seconds() - began

        return counting_wait


class Helpers:
    """This process's other threads, and the processes below it at the time when this was made."""

    def __init__(self) -> None:
        self._cpu = dict.fromkeys(psutil.Process().children(recursive=True), 0.0)

    def cpu_seconds(self) -> float:
        for process in self._cpu:
            with contextlib.suppress(psutil.Error):  # One that has ended keeps its last reading.
                times = process.cpu_times()
                self._cpu[process] = times.user + times.system
        return sum(self._cpu.values()) + time.process_time() - time.thread_time()

    def private_mib(self) -> float | None:
        """The most memory that any of the processes shares with no other."""
        sizes = []
        for process in self._cpu:
            with contextlib.suppress(psutil.Error):
                sizes.append(process.memory_full_info().uss / 2**20)
        return max(sizes, default=None) or None

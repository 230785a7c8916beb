"""Watches a launch from outside: reports its progress, keeps its time, and tells a hang from slow work."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.rehearsal import events as e, goals, lines
from audioref_conformance.rehearsal.inside import SHOW_STACK
from audioref_conformance.rehearsal.log import Reader
from audioref_conformance.rehearsal.processes import cpu_seconds, processes_of
from audioref_conformance.rehearsal.recording import Ending
from audioref_conformance.rehearsal.settings import Orders

Progress = Callable[[str], None]

# Seconds without a sign of progress: when every rank waits for another, when nothing computes, and when something does.
DEADLOCK_SECONDS, IDLE_SECONDS, BUSY_SECONDS = 8.0, 60.0, 600.0
_SECONDS_TO_IMPORT_TORCH = 60.0
_SECONDS_TO_SETTLE = 2.0
_MOST_BACKWARDS_WITHOUT_STEP = 1100
_POLL_SECONDS, _LOOK_SECONDS = 0.05, 1.0
_IDLE_SHARE = 0.03
_WAITS_FOR_RANKS = re.compile(r"torch/(distributed|nn/parallel|autograd|_ops)|audioref_conformance/")


class Watch:
    def __init__(self, orders: Orders, process: subprocess.Popen[bytes], progress: Progress) -> None:
        self._orders, self._process, self._progress = orders, process, progress
        self._reader = Reader(orders.folder)
        self._began = self._last_news = self._last_work = self._last_look = time.monotonic()
        self._first_seen: dict[type, float] = {}
        self._cpu: dict[int, float] = {}
        self._ranks: dict[int, int] = {}
        self._stopped: set[int] = set()
        self._crashed_at: float | None = None
        self._last_step: float | None = None
        self._update = self._backwards = 0
        self._status = e.Progress(0, (), False)

    def all_events(self) -> dict[int, list[e.Event]]:
        self._reader.read_more()
        return self._reader.events

    def until_the_end(self) -> Ending:
        while True:
            exited = self._process.poll() is not None
            for pid, event in self._reader.read_more():
                self._note(pid, event)
            if self._ranks and self._stopped >= self._ranks.keys():
                return Ending("stopped")
            if exited and (self._process.returncode or not processes_of(self._orders.workspace) or self._idle() > 1):
                return self._exit()
            if self._crashed_at and time.monotonic() - self._crashed_at > _SECONDS_TO_SETTLE:
                return Ending("crashed", "it raised an exception")
            if e.TorchImported not in self._first_seen:
                self._check_is_recorded()
            if time.monotonic() - self._last_look > _LOOK_SECONDS and (ending := self._look()):
                return ending
            time.sleep(_POLL_SECONDS)

    def _note(self, pid: int, event: e.Event) -> None:
        self._last_news = time.monotonic()
        self._first_seen.setdefault(type(event), self._last_news)
        self._update = max(self._update, event.update)
        if isinstance(event, e.Joined):
            self._ranks[pid] = event.rank
        elif isinstance(event, e.Backward | e.Step):
            self._ranks.setdefault(pid, 0)
            if self._ranks[pid] == 0:
                self._backwards = self._backwards + 1 if isinstance(event, e.Backward) else 0
        elif isinstance(event, e.Progress):
            self._status, self._last_step = event, self._last_news
        elif isinstance(event, e.Stopped):
            self._stopped.add(pid)
        elif isinstance(event, e.Crashed) and pid in self._ranks:
            self._crashed_at = self._crashed_at or self._last_news
        elif isinstance(event, e.Refused):
            raise UsageError(
                f"the script was stopped at {event.line}, where it was about to {event.action} "
                f"{event.path}. That existed "
                "before the rehearsal, and is unchanged. Give the script {out} as the folder for what it writes."
            )

    def _exit(self) -> Ending:
        code = self._process.returncode
        if code == 0 and not self._crashed_at:
            return Ending("stopped" if self._stopped else "finished")
        killed = code < 0 and -code in set(signal.Signals)
        return Ending(
            "crashed", f"it was killed by {signal.Signals(-code).name}" if killed else f"it exited with code {code}"
        )

    def _idle(self) -> float:
        return time.monotonic() - max(self._last_news, self._last_work)

    def _look(self) -> Ending | None:
        """What is too slow to do at every poll."""
        now, settings = time.monotonic(), self._orders.settings
        cpu = cpu_seconds(processes_of(self._orders.workspace))
        if any(seconds - self._cpu.get(pid, 0) > _IDLE_SHARE * (now - self._last_look) for pid, seconds in cpu.items()):
            self._last_work = now
        self._cpu, self._last_look = cpu, now
        self._progress(self._describe())
        if self._stopped and self._idle() > _SECONDS_TO_SETTLE:
            return Ending("stopped")  # The other ranks wait for those that have stopped.
        if self._is_out_of_time(now):
            return Ending("stopped")
        if e.TorchImported not in self._first_seen and now - self._began > max(
            settings.timeout or 0, _SECONDS_TO_IMPORT_TORCH
        ):
            return Ending("hung", f"it ran for {now - self._began:.0f} s")
        busy_limit = settings.timeout or BUSY_SECONDS
        if e.Backward not in self._first_seen:
            busy_limit = max(busy_limit, IDLE_SECONDS)  # Imports take long.
        timed_out = self._idle() > (settings.timeout or IDLE_SECONDS) or now - self._last_news > busy_limit
        if timed_out or (self._idle() > DEADLOCK_SECONDS and len(self._ranks) > 1):
            stacks = {pid: self._stack(pid) for pid in self._ranks or self._reader.events if pid in cpu}
            if timed_out or all(stack and _WAITS_FOR_RANKS.search(stack[0][0]) for stack in stacks.values()):
                return Ending("hung", self._describe_hang(stacks, now - self._last_news))
        return None

    def _is_out_of_time(self, now: float) -> bool:
        """Tells the ranks once the budget is spent. A script that takes no more steps can't be told."""
        settings, limit = self._orders.settings, self._orders.time_is_up
        began = self._last_step or min(self._first_seen.get(kind, now) for kind in (e.Backward, e.Called))
        if self._backwards > _MOST_BACKWARDS_WITHOUT_STEP or now - began > max(settings.budget, BUSY_SECONDS):
            return True
        if not settings.steps and now - self._first_seen.get(e.Step, now) > settings.budget and not limit.exists():
            limit.with_suffix(".new").write_text(str(self._update + 1))
            limit.with_suffix(".new").replace(limit)
        return False

    def _describe(self) -> str:
        which = f"{self._orders.name.partition('-')[0]} launch"
        if not self._update:
            stages = {e.Backward: "the first optimiser step", e.TorchImported: "the first backward pass"}
            awaited = next((what for seen, what in stages.items() if seen in self._first_seen), "torch to be imported")
            return f"{which}: waiting for {awaited}"
        epochs, checkpoints = self._status.epoch, self._orders.workspace.snapshot_updates()
        wishes = goals.awaited(self._orders, self._update, self._status, checkpoints)
        waiting = (
            f"waiting for {' and '.join(wishes)}" if wishes and not self._orders.time_is_up.exists() else "stopping"
        )
        return f"{which}: update {self._update}{f', epoch {epochs}' * bool(epochs)}; {waiting}"

    def _stack(self, pid: int) -> list[lines.Place]:
        """The main thread's, innermost first."""
        path = self._orders.folder / f"{pid}.stack"
        with contextlib.suppress(OSError):
            os.truncate(path, 0)
            os.kill(pid, SHOW_STACK)
            time.sleep(0.3)
            main_thread = path.read_text(errors="replace").strip().rpartition("\n\n")[2]
            return [(file, int(line)) for file, line in re.findall(r'File "(.*)", line (\d+)', main_thread)]
        return []

    def _describe_hang(self, stacks: dict[int, list[lines.Place]], seconds: float) -> str:
        def where(pid: int) -> str:
            return f"is at {lines.shown(lines.nearest(stacks[pid]))}" if pid in stacks else "has ended"

        ranks = sorted(self._ranks, key=self._ranks.__getitem__)
        places = [f"rank {self._ranks[pid]} {where(pid)}" for pid in ranks] or [f"it {where(pid)}" for pid in stacks][
            :1
        ]
        return f"nothing happened for {seconds:.0f} s" + f": {', and '.join(places)}" * bool(places)

    def _check_is_recorded(self) -> None:
        """Of the Pythons that a shell script has started."""
        with contextlib.suppress(psutil.Error):
            command = psutil.Process(self._process.pid)
            for process in [command, *command.children(recursive=True)]:
                words, environment = process.cmdline(), process.environ()
                if words and _is_python(words[0]) and environment and process.pid not in self._reader.events:
                    check_is_recorded(words, str(self._orders.workspace.boot) in environment.get("PYTHONPATH", ""))


def check_is_recorded(command: Sequence[str], has_our_path: bool) -> None:
    """A Python that doesn't find our ``sitecustomize`` would run without the guard."""
    flags = itertools.takewhile(re.compile("-[A-Za-z]+").fullmatch, command[1:]) if _is_python(command[0]) else []
    if not has_our_path or any(re.search("[IES]", flag) for flag in flags):
        raise UsageError(
            "the command starts Python with -I, -E or -S, or with a PYTHONPATH of its own, which leaves out the "
            "recorder and the guard. Set PYTHONPATH before `audioref`, or add to it: PYTHONPATH=$PYTHONPATH:src"
        )


def _is_python(program: str) -> bool:
    return Path(program).name.startswith("python")

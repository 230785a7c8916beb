"""The supervisor's handles on its workers."""

import contextlib
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.frames import Frame, entry_of, is_foreign, where

_BOOT = (
    "import sys; descriptor, scratch, *sys.path = sys.argv[1:]; del sys.argv[1:];"
    "from audioref_conformance.engine.forkserver import serve; serve(int(descriptor), scratch)"
)
# So that a subject that makes the load itself is stopped in the end.
_LEAST_SHARE = 0.1
_POLL_SECONDS = 0.25
_IN_WORKER = "AUDIOREF_WORKER"


class Lost(Exception):
    """A worker hung or died, and is gone. The message says how, with the worker as its implied subject."""

    def __init__(self, message: str, cause: str, hung: bool = False) -> None:
        super().__init__(message)
        self.cause, self.hung = cause, hung


def hang_cause(stack: list[Frame]) -> str:
    return f"a hang{entry_of(stack)}"


def share_of_a_core() -> float:
    """What a busy process gets on this machine now. Time spent in the queue for a core doesn't count towards a hang."""
    cores = os.cpu_count() or 1
    return max(cores / max(os.getloadavg()[0], cores), _LEAST_SHARE)


class Launcher:
    """Starts and kills workers through the fork server. Closing it ends them all."""

    def __init__(self, hash_seed: str | None = None) -> None:
        if os.name != "posix":
            raise UsageError("checks need Linux or macOS; on Windows, run them under WSL")
        if _IN_WORKER in os.environ:
            # Each worker would import the module and start workers of its own, without end.
            raise UsageError('ac.check ran while its module was imported; put it under `if __name__ == "__main__":`')
        self.scratch = Path(tempfile.mkdtemp(prefix="audioref-"))
        self.hash_seed = hash_seed or os.environ.get("PYTHONHASHSEED") or "0"
        self._lock = threading.Lock()
        self._control, theirs = Pipe()
        # Workers run side by side, and torch's thread pool doesn't survive the fork of a DataLoader worker.
        defaults = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        # With the last, asking whether there is a GPU doesn't spoil CUDA for forked workers.
        defaults |= {"PYTHONUNBUFFERED": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
        fixed = {_IN_WORKER: "1", "HYPOTHESIS_STORAGE_DIRECTORY": str(self.scratch / "hypothesis")}
        fixed |= {"PYTHONHASHSEED": self.hash_seed, "PYTHONWARNINGS": ""}
        paths = [os.path.abspath(path) for path in sys.path]
        self._server = subprocess.Popen(
            [sys.executable, "-c", _BOOT, str(theirs.fileno()), str(self.scratch), *paths],
            env={**defaults, **os.environ, **fixed},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        theirs.close()

    def start(self, preload: Sequence[str] = ()) -> "Worker":
        ours, theirs = Pipe()
        with self._talking(), theirs:
            self._control.send(("start", list(preload)))
            send_handle(self._control, theirs.fileno(), self._server.pid)
            return Worker(self, self._control.recv(), ours)

    def kill(self, pid: int) -> int:
        with self._talking():
            self._control.send(("kill", pid))
            return self._control.recv()

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (EOFError, OSError):
            raise UsageError("the process that starts the workers has ended; it may have run out of memory") from None

    def close(self) -> None:
        # A shutdown, unlike a close, also wakes the threads that wait on the socket.
        with socket.socket(fileno=os.dup(self._control.fileno())) as control, contextlib.suppress(OSError):
            control.shutdown(socket.SHUT_RDWR)
        self._server.wait()


class Worker:
    """One process that runs subjects. Messages are tuples whose first item says what they are."""

    def __init__(self, launcher: Launcher, pid: int, channel: Connection) -> None:
        self._launcher, self._pid, self.channel = launcher, pid, channel
        self._exit_code: int | None = None

    def send(self, *message: Any) -> None:
        with contextlib.suppress(OSError):  # The next receive reports the death.
            self.channel.send_bytes(pickle.dumps(message))

    def receive(self, seconds: float) -> tuple[Any, ...]:
        """The next message. Raises ``Lost``, having killed the worker, if none comes in time."""
        try:
            # Counted in polls, so that a laptop's sleep or Ctrl-Z isn't taken for a hang.
            waited = 0.0
            while waited < seconds:
                if self.channel.poll(_POLL_SECONDS):
                    return pickle.loads(self.channel.recv_bytes())
                waited += _POLL_SECONDS * share_of_a_core()
                if self._hoards_memory():
                    raise self._stopped("was stopped when it held over half of this machine's memory")
        except (EOFError, OSError):
            raise self._death() from None
        raise self._stopped(f"hung: no answer in {seconds:g} s (if it is only slow, raise --timeout)")

    def kill(self) -> int:
        if self._exit_code is None:
            self._exit_code = self._launcher.kill(self._pid)
            self.channel.close()
        return self._exit_code

    def stack(self) -> list[Frame]:
        """The subject's frames in the main thread now, from the dump that the worker writes on SIGUSR1."""
        with contextlib.suppress(OSError):
            os.truncate(self._launcher.scratch / f"{self._pid}.stack", 0)
            os.kill(self._pid, signal.SIGUSR1)
        for _ in range(20):
            time.sleep(0.05)
            if self._tail("stack"):
                break
        return self._dumped_frames()

    def _stopped(self, what: str) -> Lost:
        stack = self.stack()
        self.kill()
        return Lost("\n".join([what, *where(stack)]), hang_cause(stack), hung=True)

    def _death(self) -> Lost:
        # The channel closes a moment before the exit code is set.
        time.sleep(0.05)
        code, stack = self.kill(), self._dumped_frames()
        names = {-number.value: number.name for number in signal.Signals}
        how = f"was killed by {names.get(code, -code)}" if code < 0 else f"exited with code {code}"
        output = [f"  printed: {line[:300]}" for line in self._tail("log").splitlines()[-3:] if line.strip()]
        message = "\n".join([f"crashed: its process {how}", *where(stack), *output])
        return Lost(message, f"its process {how}{entry_of(stack)}")

    def _dumped_frames(self) -> list[Frame]:
        threads = [block for block in self._tail("stack").split("\n\n") if 'File "' in block]
        frames = re.findall(r'File "(.*)", line (\d+) in (.*)', threads[-1] if threads else "")
        return [Frame(file, int(line), function) for file, line, function in reversed(frames) if is_foreign(file)]

    def _tail(self, suffix: str) -> str:
        try:
            with open(self._launcher.scratch / f"{self._pid}.{suffix}", "rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 65536))
                return file.read().decode(errors="replace")
        except OSError:
            return ""

    def _hoards_memory(self) -> bool:
        """An endless iterator put in a list would bring the machine down before the time limit."""
        try:
            pages = int(Path(f"/proc/{self._pid}/statm").read_text().split()[1])
        except OSError:
            return False
        return pages > os.sysconf("SC_PHYS_PAGES") // 2

"""Each process appends its events to a file of its own, which is read while it grows."""

import os
import pickle
import struct
from pathlib import Path

from audioref_conformance.rehearsal.events import Event

_LENGTH = struct.Struct("<Q")


class Writer:
    """``update`` is stamped on each event."""

    def __init__(self) -> None:
        self.folder, self.update = Path(), 0
        self._pid, self._file = 0, -1
        self._only: type[Event] = Event

    def speak_for_parent(self, parent: int, only: type[Event]) -> int:
        """In a forked copy, tell only events of one type, as the parent's. Gives the descriptor that they go to."""
        self._pid, self._file, self._only = os.getpid(), self._open(parent), only
        return self._file

    def _open(self, pid: int) -> int:
        return os.open(self.folder / f"{pid}.events", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def __call__(self, event: Event) -> None:
        if not isinstance(event, self._only):
            return
        if self._pid != os.getpid():
            self._pid, self._file = os.getpid(), self._open(os.getpid())
        event.update = self.update
        data = pickle.dumps(event, protocol=5)
        os.write(self._file, _LENGTH.pack(len(data)) + data)


tell = Writer()


class Reader:
    """``events`` holds what has been read so far, by process id."""

    def __init__(self, folder: Path) -> None:
        self.events: dict[int, list[Event]] = {}
        self._folder = folder
        self._offsets: dict[int, int] = {}

    def read_more(self) -> list[tuple[int, Event]]:
        news = []
        for path in self._folder.glob("*.events"):
            pid = int(path.stem)
            if path.stat().st_size > self._offsets.setdefault(pid, 0):
                events = self._read(pid, path)
                self.events.setdefault(pid, []).extend(events)
                news += [(pid, event) for event in events]
        return news

    def _read(self, pid: int, path: Path) -> list[Event]:
        events = []
        with path.open("rb") as file:
            file.seek(self._offsets[pid])
            while len(head := file.read(_LENGTH.size)) == _LENGTH.size:
                (length,) = _LENGTH.unpack(head)
                if len(data := file.read(length)) < length:
                    break  # It is still being written.
                events.append(pickle.loads(data))
                self._offsets[pid] = file.tell()
        return events

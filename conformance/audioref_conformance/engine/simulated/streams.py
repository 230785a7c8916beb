"""Streams and events. All work is done when a call returns, so they order nothing; they only count the host's waits."""

import itertools
import threading
import time
from typing import Any

from audioref_conformance.engine.simulated.state import device_at, place_named, record_wait, refuse, thread

_ids = itertools.count(1)


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}


_current = _Current()


def index_of(device: Any) -> int:
    """The device that an optional argument of ``torch.cuda`` means."""
    return thread.device if device is None else place_named(getattr(device, "idx", device))


def time_events_on_the_host() -> None:
    """For a whole script, which only logs such times and would otherwise stop at the first."""
    Event.has_clock = True


class Event:
    has_clock, _recorded = False, 0.0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Its options change nothing here."""

    def record(self, stream: Any = None) -> None:
        self._recorded = time.perf_counter()

    def wait(self, stream: Any = None) -> None: ...

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        record_wait("Event.synchronize", reported=False)

    def elapsed_time(self, end_event: Any) -> float:
        if not self.has_clock:
            raise refuse("timings")
        return 1000 * (end_event._recorded - self._recorded)


class Stream:
    def __init__(self, device: Any = None, priority: int = 0, stream_id: int | None = None) -> None:
        self.device_index, self.priority = index_of(device), priority
        self.device = device_at(self.device_index)
        self.stream_id = self.cuda_stream = next(_ids) if stream_id is None else stream_id
        self._outer: list[tuple[int, Stream]] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (self.device, self.stream_id) == (other.device, other.stream_id)

    def __hash__(self) -> int:
        return hash((self.device, self.stream_id))

    def __enter__(self) -> "Stream":
        self._outer.append((thread.device, current_stream(self.device)))
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        device, stream = self._outer.pop()
        set_stream(stream)
        thread.device = device

    def wait_stream(self, stream: Any) -> None: ...

    def wait_event(self, event: Any) -> None: ...

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        record_wait("Stream.synchronize")


def default_stream(device: Any = None) -> Stream:
    return Stream(device, stream_id=0)


def current_stream(device: Any = None) -> Stream:
    stream = _current.streams.get(index_of(device))
    return Stream(device, stream_id=stream.stream_id if stream else 0)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        thread.device = stream.device_index
        _current.streams[stream.device_index] = stream

"""Event streams. The loop encodes each new event once, and every stream's thread sends those same bytes."""

import threading
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from yk_shim.api.errors import RequestError
from yk_shim.api.replies.events import OpenStream
from yk_shim.api.slices import Work
from yk_shim.api.views.events import event, lowest_id, window
from yk_shim.config.settings import Settings
from yk_shim.core.journal import Entry, Journal

# A stream that falls further behind is ended: its client must learn that it has missed events.
MAX_UNSENT_BYTES = 16 * 2**20
_EVENTS_PER_STEP = 100
_encode_lines = msgspec.json.Encoder().encode_lines


class Stream:
    """The loop puts, and one thread takes."""

    def __init__(self, host: str, opened: float) -> None:
        self.host, self.opened = host, opened
        self.past: list[Entry] = []
        self.ended = False
        self._unsent: deque[bytes] = deque()
        self._unsent_bytes = 0
        self._changed = threading.Condition()

    def put(self, lines: bytes) -> None:
        with self._changed:
            self._unsent.append(lines)
            self._unsent_bytes += len(lines)
            if self._unsent_bytes > MAX_UNSENT_BYTES:
                self.end()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def end(self) -> None:
        with self._changed:
            self.ended = True
            self._unsent.clear()
            self._changed.notify()

    def take(self, seconds: float) -> bytes:
        """Empty if nothing came in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._unsent or self.ended, seconds)
            # A few at a time: the bytes are shared among streams only until they are joined.
            taken = [self._unsent.popleft() for _ in range(min(16, len(self._unsent)))]
            self._unsent_bytes -= sum(map(len, taken))
        return b"".join(taken)

    def replay(self) -> Iterator[bytes]:
        past, self.past = self.past, []
        for start in range(0, len(past), _EVENTS_PER_STEP):
            yield _lines(past[start : start + _EVENTS_PER_STEP])


class Feed:
    """Only the loop calls it, except for `release`."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._streams: dict[Stream, None] = {}
        self._next_id = 0

    def open(self, stream: Stream, past: int, settings: Settings) -> Work[None]:
        yield from self.deliver()
        hosts = [other.host for other in list(self._streams)]
        if len(hosts) >= settings.max_streams:
            raise RequestError(503, "Too many streaming connections; close one or raise event.maxStreams")
        if hosts.count(stream.host) >= settings.max_streams_per_host:
            raise RequestError(503, "Too many streaming connections; close one or raise event.maxStreamsPerHost")
        journal = self._journal
        self._next_id = journal.written
        stream.past = window(journal, max(lowest_id(journal), journal.written - past), past)
        self._streams[stream] = None
        if stream.ended:  # Its thread gave up waiting for the loop.
            self.release(stream)

    def release(self, stream: Stream) -> None:
        stream.end()
        self._streams.pop(stream, None)

    def deliver(self) -> Work[None]:
        journal, first = self._journal, self._next_id
        while (streams := [each for each in list(self._streams) if not each.ended]) and self._next_id < journal.written:
            if self._next_id < lowest_id(journal):
                self.end_all()
                return
            entries = window(journal, self._next_id, _EVENTS_PER_STEP)
            self._next_id += len(entries)
            lines = _lines(entries)
            for stream in streams:
                stream.put(lines)
            yield
        # Only now: every thread that wakes competes with the loop for the interpreter.
        for stream in streams if self._next_id != first else ():
            stream.wake()

    def end_all(self) -> None:
        for stream in list(self._streams):
            stream.end()

    def open_streams(self) -> tuple[OpenStream, ...]:
        streams = list(self._streams)
        return tuple(OpenStream(each.host, datetime.fromtimestamp(each.opened, UTC).isoformat()) for each in streams)


def _lines(entries: list[Entry]) -> bytes:
    return _encode_lines([event(entry) for entry in entries])

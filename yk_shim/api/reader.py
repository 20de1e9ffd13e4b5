"""Fetching replies from the event loop, for the server's threads, within bounds that leave threads for the probes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol, TypeVar

from flask import Response
from waitress.channel import ClientDisconnected

from yk_shim.api.conventions import reply
from yk_shim.api.errors import RequestError
from yk_shim.api.slices import encode, take_slice

T = TypeVar("T")

MAX_REQUESTS = 32
MAX_LARGE_REPLIES = 4
_LARGE_FROM_BYTES = 256 * 2**10
# A client that reads a trickle must not keep its place for ever.
_LONGEST_REPLY_SECONDS = 600.0


class OnLoop(Protocol):
    def __call__(self, job: Callable[[], T], /) -> T:
        """Runs the job on the event loop and waits for its result. Raises RequestError if the loop is too busy."""


class Places:
    """A bound on how many threads do one thing at once."""

    def __init__(self, count: int, what: str, wait: float = 0.0) -> None:
        self._free, self._what, self._wait = threading.BoundedSemaphore(count), what, wait

    @contextmanager
    def taken(self) -> Iterator[None]:
        if not self._free.acquire(timeout=self._wait):
            raise RequestError(503, f"Too many {self._what} at once; try again")
        try:
            yield
        finally:
            self._free.release()


class Reader:
    def __init__(self, on_loop: OnLoop, patience: float) -> None:
        self.on_loop = on_loop
        self.requests = Places(MAX_REQUESTS, "requests")
        self._large = Places(MAX_LARGE_REPLIES, "large replies", patience)

    def answer(self, view: Callable[[], object], ration: Places | None = None) -> Response:
        """A large reply is built only as fast as its client reads, so it is never held whole."""
        with ExitStack() as places:
            places.enter_context(self.requests.taken())
            if ration is not None:
                places.enter_context(ration.taken())
            parts, start = self.parts(_encoded(view)), b""
            for part in parts:
                start += part
                if len(start) >= _LARGE_FROM_BYTES:
                    break
            else:
                return reply(start)
            places.enter_context(self._large.taken())
            response = reply(_in_time(start, parts))
            response.call_on_close(places.pop_all().close)
            return response

    def parts(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        done = False
        while not done:
            part, done = self.on_loop(lambda: take_slice(pieces))
            yield part


def _encoded(view: Callable[[], object]) -> Iterator[bytes]:
    """A generator, so that the view is not called before the loop asks for the first piece."""
    yield from encode(view())
    yield b"\n"


def _in_time(start: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    end = time.monotonic() + _LONGEST_REPLY_SECONDS
    yield start
    for part in rest:
        if time.monotonic() > end:
            raise ClientDisconnected  # The server then cuts the reply off, with no traceback in the log.
        yield part

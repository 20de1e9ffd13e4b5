"""The REST API's side of the event loop: running the jobs of the server's threads, and its periodic work."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from yk_shim.api.errors import RequestError
from yk_shim.api.slices import Work, take_slice
from yk_shim.api.source import Source

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 30.0
_BUSY = "The scheduler is too busy to answer; try again"
_EVENT_SECONDS = 0.1
_RECORD_SECONDS = 0.5


class LoopDoor:
    """Lets in one job at a time, so that the engine gets a turn after each, however many threads ask."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._turn = threading.Lock()

    def __call__(self, job: Callable[[], T], /) -> T:
        outcome: Future[T] = Future()

        def run() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job())
                except Exception as error:
                    outcome.set_exception(error)

        if not self._turn.acquire(timeout=_LONGEST_WAIT_SECONDS):
            raise RequestError(503, _BUSY)
        try:
            self._loop.call_soon_threadsafe(run)
            wait([outcome], _LONGEST_WAIT_SECONDS)
        except RuntimeError:
            raise RequestError(503, "The scheduler is stopping") from None
        finally:
            self._turn.release()
        if outcome.cancel():
            raise RequestError(503, _BUSY)
        return outcome.result()


async def follow_events(source: Source) -> None:
    await _repeat(source.follow_events, _EVENT_SECONDS)


async def keep_records(source: Source, not_ready: Callable[[], str | None]) -> None:
    """Once the scheduler has been ready, only a stale view of the cluster makes it unready."""

    been_ready = False

    def work() -> Work[None]:
        nonlocal been_ready
        been_ready |= not not_ready()
        if been_ready:
            yield from source.keep_records(not_ready())

    await _repeat(work, _RECORD_SECONDS)


async def _repeat(start: Callable[[], Work[None]], pause: float) -> None:
    while True:
        steps, done = (b"" for _ in start()), False
        while not done:
            _, done = take_slice(steps)
            await asyncio.sleep(0)
        await asyncio.sleep(pause)

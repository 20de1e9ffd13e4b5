"""A limit on requests per second."""

import asyncio
import time


class Throttle:
    def __init__(self, per_second: int, burst: int) -> None:
        self._interval = 1 / per_second
        self._credit = burst * self._interval
        self._next_at = float("-inf")

    async def wait(self) -> None:
        now = time.monotonic()
        self._next_at = max(self._next_at, now - self._credit) + self._interval
        if self._next_at > now:
            await asyncio.sleep(self._next_at - now)

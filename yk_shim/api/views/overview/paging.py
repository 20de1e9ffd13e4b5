"""Searching, ordering and cutting out one page, with a pause after each batch of records."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from yk_shim.api.slices import Work

T = TypeVar("T")

# About a millisecond of work.
BATCH = 500
# An annotation can hold 256 kB, and so can an application's id or a user's name.
_LONGEST_TEXT = 1000


@dataclass(frozen=True)
class Wanted:
    """`words` are in lower case. `queue` is a path, which takes in the queues below it."""

    offset: int
    limit: int
    words: tuple[str, ...] = ()
    queue: str = ""

    def finds(self, text: str) -> bool:
        text = text.lower()
        for word in self.words:  # noqa: SIM110 (every pod comes here, and a generator takes twice as long)
            if word not in text:
                return False
        return True

    def takes_queue(self, path: str) -> bool:
        return not self.queue or path == self.queue or path.startswith(f"{self.queue}.")


class Selection(Generic[T]):
    """Sorts each batch as it comes and merges them at the end, so that no single sort holds up the loop."""

    def __init__(self, wanted: Wanted) -> None:
        self._start, self._end = wanted.offset, wanted.offset + wanted.limit if wanted.limit else 0
        self._runs: list[list[tuple[Any, int, T]]] = []
        self.total = 0

    def add(self, records: Sequence[T], key: Callable[[Any], Any]) -> None:
        if self._end and records:
            # Keys are taken now, since a record may have changed by the time of the merge.
            keyed = zip(map(key, records), range(self.total, self.total + len(records)), records, strict=True)
            self._runs.append(sorted(keyed)[: self._end])
        self.total += len(records)

    def page(self) -> Work[list[T]]:
        chosen = []
        for place, (_, _, record) in enumerate(islice(heapq.merge(*self._runs), min(self._end, self.total))):
            if place >= self._start:
                chosen.append(record)
            if place % BATCH == BATCH - 1:
                yield
        while self._runs:  # Freeing them all at once would take several slices' time.
            if len(self._runs.pop()) == BATCH:
                yield
        return chosen


def batches(records: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    """Of a copy, since the original may change between them."""
    copy = list(records)
    return (copy[start : start + size] for start in range(0, len(copy), size))


def clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."

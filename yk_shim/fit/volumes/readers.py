"""Who has to look again when an object changes."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Readers(Generic[T]):
    def __init__(self) -> None:
        self.topics: dict[T, set[Hashable]] = {}
        self._readers: dict[Hashable, dict[T, None]] = {}

    def follow(self, reader: T, topics: Iterable[Hashable]) -> None:
        """Replaces what it followed before."""
        for topic in self.topics.pop(reader, ()):
            del self._readers[topic][reader]
            if not self._readers[topic]:
                del self._readers[topic]
        if wanted := set(topics):
            self.topics[reader] = wanted
            for topic in wanted:
                self._readers.setdefault(topic, {})[reader] = None

    def of(self, topics: Iterable[Hashable]) -> list[T]:
        return list({reader: None for topic in topics for reader in self._readers.get(topic, ())})

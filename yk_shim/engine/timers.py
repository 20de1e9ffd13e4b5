"""Things to do later. The engine has no clock: it is told the time, and says when it next wants to be."""

from collections.abc import Callable, Hashable

from yk_shim.core.ranking import Ranking


class Timers:
    def __init__(self) -> None:
        self.now = 0.0
        self._due: Ranking[Hashable] = Ranking()
        self._actions: dict[Hashable, Callable[[], None]] = {}

    @property
    def next_deadline(self) -> float | None:
        return self._due.first_key() if self._due else None

    def set(self, name: Hashable, seconds: float, action: Callable[[], None]) -> None:
        """Replaces a timer of the same name."""
        self._due.put(name, self.now + seconds)
        self._actions[name] = action

    def wake(self, name: Hashable, seconds: float) -> None:
        """Only make the engine take a step then, and look at everything that waits."""
        self.set(name, seconds, lambda: None)

    def seconds_until(self, name: Hashable) -> float | None:
        return self._due.key_of(name) - self.now if name in self._due else None

    def cancel(self, name: Hashable) -> None:
        if self._actions.pop(name, None) is not None:
            self._due.discard(name)

    def fire_due(self) -> bool:
        """Whether any was due."""
        fired = False
        while self._due and self._due.first_key() <= self.now:
            name = self._due.first()
            self._due.discard(name)
            self._actions.pop(name)()
            fired = True
        return fired

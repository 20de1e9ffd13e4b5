"""Tasks that stay New until one particular thing changes."""

from collections.abc import Hashable

from yk_shim.core.records import Task


class Holds:
    def __init__(self) -> None:
        self._tasks: dict[Hashable, dict[Task, None]] = {}
        self._topics: dict[Task, Hashable] = {}

    def __contains__(self, task: Task) -> bool:
        return task in self._topics

    def __len__(self) -> int:
        return len(self._topics)

    def hold(self, task: Task, topic: Hashable) -> None:
        """A task that is held on the same topic again keeps its place."""
        if self._topics.get(task) != topic:
            self.release(task)
            self._topics[task] = topic
            self._tasks.setdefault(topic, {})[task] = None

    def release(self, task: Task) -> None:
        if task in self._topics:
            topic = self._topics.pop(task)
            del self._tasks[topic][task]
            if not self._tasks[topic]:
                del self._tasks[topic]

    def on(self, topic: Hashable) -> list[Task]:
        """Longest held first."""
        return list(self._tasks.get(topic, ()))

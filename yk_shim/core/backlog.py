"""The waiting tasks, in the order in which they get their turn.

    queue -> child queues -> lines -> cohorts -> tasks

A line whose first task cannot run is parked on what it lacks. It is then in no ranking and costs nothing,
however long it is, until that very thing changes.
"""

from collections.abc import Iterable

from yk_shim.core.account import Account
from yk_shim.core.gang.record import Gang
from yk_shim.core.queues.order import application_rank, queue_rank, shown_priority
from yk_shim.core.queues.queue import Queue
from yk_shim.core.records import Application, Cohort, Line, LineKey, Task
from yk_shim.fit.nodes import Nodes
from yk_shim.fit.shape import Shape
from yk_shim.model.resources import add


class Backlog:
    def __init__(self, root: Queue, nodes: Nodes) -> None:
        self._root = root
        self._nodes = nodes
        self.lines: dict[LineKey, Line] = {}
        self.short_of_quota: dict[Account, dict[Line, None]] = {}
        self.short_of_nodes: dict[Shape, dict[Line, None]] = {}
        # Queues whose place among their siblings, and whose ancestors' places, must be worked out again.
        self._moved: dict[Queue, None] = {}
        self.capacity_changed = False

    def add(self, app: Application, task: Task, shape: Shape) -> None:
        cohort = app.cohorts.get(shape)
        if cohort is None:
            cohort = app.cohorts[shape] = Cohort(app, self._line_for(app, shape))
            _count_priority(app.queue, None, shape.priority)
        task.cohort = cohort
        cohort.tasks.put(task, (task.created, task.arrival))
        cohort.line.newcomers[task] = None
        self._resize(cohort, task, 1)

    def remove(self, task: Task) -> None:
        cohort, task.cohort = task.cohort, None
        if cohort is None:
            return
        cohort.tasks.discard(task)
        cohort.line.newcomers.pop(task, None)
        if not cohort.tasks:
            del cohort.app.cohorts[cohort.line.shape]
            _count_priority(cohort.app.queue, cohort.line.shape.priority, None)
        self._resize(cohort, task, -1)

    def rerank(self, app: Application) -> None:
        """After a change to what it holds or waits for, or to its queue's policy."""
        self._moved[app.queue] = None
        if app.cohorts and (rank := application_rank(app)) != app.rank:
            app.rank = rank
            for cohort in app.cohorts.values():
                self._seat(cohort)

    def realign(self, app: Application) -> None:
        """Move its tasks to the right lines after a change to its accounts, or to the slots that it needs."""
        for shape, cohort in app.cohorts.items():
            old, new = cohort.line, self._line_for(app, shape)
            if new is old:
                continue
            old.cohorts.discard(cohort)
            old.size -= len(cohort.tasks)
            for task in cohort.tasks:
                old.newcomers.pop(task, None)
                new.newcomers[task] = None
            self._seat_line(old)
            cohort.line = new
            new.size += len(cohort.tasks)
            self._seat(cohort)

    def rerank_queues(self, queues: Iterable[Queue]) -> None:
        """After a change to their properties or quotas."""
        for queue in queues:
            _count_priority(queue, None, None)
            self._moved[queue] = None

    def next_line(self) -> Line | None:
        if self.capacity_changed:  # Shares can be relative to it.
            self._moved.update(dict.fromkeys(line.queue for line in self.lines.values()))
            self.capacity_changed = False
        for moved in self._moved:
            for queue in moved.chain[:-1]:
                siblings = queue.chain[1].ready_children
                if queue.ready_lines or queue.ready_children:
                    siblings.put(queue, queue_rank(queue, self._nodes.capacity))
                else:
                    siblings.discard(queue)
        self._moved.clear()
        queue = self._root
        while not queue.ready_lines:
            if not queue.ready_children:
                return None
            queue = queue.ready_children.first()
        return queue.ready_lines.first()

    def park(self, line: Line, lack: Account | Shape | Gang) -> None:
        line.parked_on = lack
        if isinstance(lack, Account):
            self.short_of_quota.setdefault(lack, {})[line] = None
        elif isinstance(lack, Shape):
            self._nodes.await_change(lack)
            self.short_of_nodes.setdefault(lack, {})[line] = None
        self._seat_line(line)

    def wake(self, lines: Iterable[Line]) -> None:
        for line in list(lines):
            self._unpark(line)
            self._seat_line(line)

    def _line_for(self, app: Application, shape: Shape) -> Line:
        slots = tuple(each for each in app.accounts if each.max_applications and each not in app.counted_in)
        key = shape, app.accounts, slots, app.gang if shape.placeholder else None
        line = self.lines.get(key)
        if line is None:
            line = self.lines[key] = Line(app.queue, *key)
        return line

    def _resize(self, cohort: Cohort, task: Task, change: int) -> None:
        cohort.line.size += change
        add(cohort.app.pending, task.request, change)
        for queue in cohort.app.queue.chain:
            add(queue.pending, task.request, change)
        self.rerank(cohort.app)
        self._seat(cohort)

    def _seat(self, cohort: Cohort) -> None:
        line = cohort.line
        if cohort.tasks:
            line.cohorts.put(cohort, (cohort.app.rank, -line.shape.priority, cohort.tasks.first_key()))
        else:
            line.cohorts.discard(cohort)
        self._seat_line(line)

    def _seat_line(self, line: Line) -> None:
        self._moved[line.queue] = None
        if line.cohorts and line.parked_on is None:
            line.queue.ready_lines.put(line, line.cohorts.first_key())
            return
        line.queue.ready_lines.discard(line)
        if not line.cohorts:
            self._unpark(line)
            del self.lines[line.key]

    def _unpark(self, line: Line) -> None:
        lack, line.parked_on = line.parked_on, None
        if isinstance(lack, Account):
            del self.short_of_quota[lack][line]
            if not self.short_of_quota[lack]:
                del self.short_of_quota[lack]
        elif isinstance(lack, Shape):
            del self.short_of_nodes[lack][line]
            if not self.short_of_nodes[lack]:
                del self.short_of_nodes[lack]
                self._nodes.stop_awaiting(lack)


def _count_priority(start: Queue, old: int | None, new: int | None) -> None:
    """Replace one of the priorities that wait in a queue, and pass on upwards what that changes."""
    for queue in start.chain:
        if old is not None:
            queue.priorities[old] -= 1
            if not queue.priorities[old]:
                del queue.priorities[old]
        if new is not None:
            queue.priorities[new] = queue.priorities.get(new, 0) + 1
        old, new = queue.priority, shown_priority(queue)
        if new == old:
            return
        queue.priority = new

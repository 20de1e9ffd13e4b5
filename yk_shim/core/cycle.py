"""The scheduling cycle: wake what could run now, then give the first in line a node, again and again."""

from yk_shim.core.records import Line, Task
from yk_shim.core.reservations import Reservations
from yk_shim.core.state import State
from yk_shim.core.stopwatch import Stopwatch


class Cycle:
    def __init__(self, state: State, stopwatch: Stopwatch) -> None:
        self._state, self._stopwatch = state, stopwatch
        self.reservations = Reservations(state)

    def run(self, attempts: int, now: float) -> list[Task]:
        """The tasks that were allocated. Each attempt allocates one task or parks one line."""
        if not self.has_work():
            return []
        allocated = []
        for _ in range(attempts):
            started = self._stopwatch.read()
            line = self._state.backlog.next_line()
            if line is None:
                break
            if task := self._attempt(line, now, self._stopwatch.lap("queue", started)):
                allocated.append(task)
                self._wake()
            self._stopwatch.lap("attempt", started)
        return allocated

    def has_work(self) -> bool:
        self.reservations.drop_deserted()
        self._wake()
        return self._state.backlog.next_line() is not None

    def _attempt(self, line: Line, now: float, reading: float) -> Task | None:
        state = self._state
        account = line.blocking_account()
        node = None if account else state.nodes.choose(line.shape)
        if account is None:
            reading = self._stopwatch.lap("no node" if node is None else "node found", reading)
        if node is None:
            state.backlog.park(line, account or line.shape)
            if line.stuck_since is None:
                line.stuck_since = now
            return None
        task = line.head
        self._stopwatch.lap("application", reading)
        state.allocate(task, node.name)
        line.stuck_since = None
        self.reservations.served(line, node, now)
        return task

    def _wake(self) -> None:
        backlog, relieved = self._state.backlog, self._state.ledger.relieved
        for account in relieved:
            if lines := backlog.short_of_quota.get(account):
                backlog.wake(line for line in lines if not line.is_blocked_by(account))
        relieved.clear()
        for shape in self._state.nodes.unblocked(backlog.short_of_nodes):
            backlog.wake(backlog.short_of_nodes[shape])

"""The scheduling cycle: wake what could run now, then give the first in line a node, again and again."""

from collections.abc import Callable

from yk_shim.core.account import Account
from yk_shim.core.gang.admission import Forecast, place_whole
from yk_shim.core.gang.record import Gang
from yk_shim.core.records import Line, Task
from yk_shim.core.reservations import Reservations
from yk_shim.core.state import State
from yk_shim.core.stopwatch import Stopwatch
from yk_shim.fit.shape import Shape


class Cycle:
    def __init__(self, state: State, stopwatch: Stopwatch) -> None:
        self._state, self._stopwatch = state, stopwatch
        self.reservations = Reservations(state)

    def run(self, attempts: int, now: float, allocated: Callable[[Task], None]) -> None:
        """Each attempt parks a line, renews a shape, or allocates a task and hands it over before the next."""
        if not self.has_work():
            return
        for _ in range(attempts):
            started = self._stopwatch.read()
            line = self._state.backlog.next_line()
            if line is None:
                break
            reading = self._stopwatch.lap("queue", started)
            if line.gang is not None and not line.gang.gathering:
                self._attempt_gang(line.gang, now, allocated)
            elif task := self._attempt(line, now, reading):
                allocated(task)
            self._wake()
            self._stopwatch.lap("attempt", started)

    def has_work(self) -> bool:
        self.reservations.drop_deserted()
        self._wake()
        return self._state.backlog.next_line() is not None

    def _attempt(self, line: Line, now: float, reading: float) -> Task | None:
        state, task = self._state, line.head
        reading = self._stopwatch.lap("application", reading)
        if account := line.blocking_account():
            self._park(line, account, now)
            return None
        node = state.nodes.choose(line.shape, task.pod)
        self._stopwatch.lap("no node" if node is None else "node found", reading)
        if node is None:
            self._park(line, line.shape, now)
            return None
        if state.nodes.is_outdated(task.pod, line.shape):
            state.reshape(task)
            return None
        state.allocate(task, node.name)
        line.stuck_since = None
        self.reservations.served(line, node, now)
        return task

    def _attempt_gang(self, gang: Gang, now: float, allocated: Callable[[Task], None]) -> None:
        state = self._state
        if placements := place_whole(state.nodes, gang):
            state.let_gather(gang)
            for task, node in placements:
                state.allocate(task, node.name)
                allocated(task)
        elif gang.is_complete and Forecast(state.nodes, state.gathering_gangs()).admits(gang):
            state.let_gather(gang)
        else:
            for cohort in gang.cohorts:
                self._park(cohort.line, gang, now)

    def _park(self, line: Line, lack: Account | Shape | Gang, now: float) -> None:
        self._state.backlog.park(line, lack)
        if line.stuck_since is None:
            line.stuck_since = now

    def _wake(self) -> None:
        backlog, relieved = self._state.backlog, self._state.ledger.relieved
        for account in relieved:
            if lines := backlog.short_of_quota.get(account):
                freed = [line for line in lines if not line.is_blocked_by(account)]
                backlog.wake(freed)
                if any(account in line.slots for line in freed):
                    self._wake_gangs_in(account)
        relieved.clear()
        for shape in self._state.nodes.unblocked(backlog.short_of_nodes):
            backlog.wake(backlog.short_of_nodes[shape])

    def _wake_gangs_in(self, account: Account) -> None:
        """Left to the next review, a gang would lose each free application slot to a younger application."""
        gangs = (gang for gang in self._state.forming_gangs if account in gang.app.accounts)
        self._state.backlog.wake(each.line for gang in gangs for each in gang.cohorts if each.line.parked_on is gang)

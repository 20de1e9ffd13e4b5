"""The parts of the engine that act, in versions that only look. Nothing here changes what a pod holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from yk_shim.core.cycle import Cycle
from yk_shim.core.gang.admission import place_whole
from yk_shim.core.records import Line, Task
from yk_shim.engine.preemption import Preemption
from yk_shim.engine.rejections import Rejections
from yk_shim.engine.surroundings import POD_CHANGE
from yk_shim.model.reasons import Held


@dataclass(frozen=True)
class WouldReject(Held):
    @property
    def message(self) -> str:
        return f"we would reject it ({self.code}): {self.text}"


class NoRejections(Rejections):
    """The pod lives on, so it stays New, and is judged again when it or the configuration changes."""

    def reject(self, task: Task, code: str, message: str, *, had_turn: bool) -> None:
        self._holds.hold(task, POD_CHANGE)
        self._outbox.tell(task, WouldReject(message, code))


class NoPreemption(Preemption):
    def review(self, lines: list[Line]) -> Iterator[None]:
        return iter(())


class NoPlacement(Cycle):
    """It parks the lines that cannot run, so that they get their reasons. The others stay ready."""

    def run(self, attempts: int, now: float, allocated: Callable[[Task], None]) -> None:
        pass

    def has_work(self) -> bool:
        super().has_work()  # It wakes the lines that could run now.
        return False

    def sweep(self, now: float) -> int:
        """Returns how many lines and gangs it tried. The other scheduler may have used up what a ready line needs."""
        state = self._state
        self.has_work()
        for gang in state.forming_gangs:
            if not gang.gathering and (lines := [cohort.line for cohort in gang.cohorts]):
                state.backlog.wake(lines)
                for line in () if place_whole(state.nodes, gang) else lines:
                    self._park(line, gang, now)
        for line in self._ready_lines():
            while line.size and state.nodes.is_outdated(line.head.pod, line.shape):
                state.reshape(line.head)
        lines = self._ready_lines()
        for line in lines:
            if account := line.blocking_account():
                self._park(line, account, now)
            elif not state.nodes.fitting(line.shape).any():
                self._park(line, line.shape, now)
            else:
                _clear_reasons(line)
        return len(lines) + len(state.forming_gangs)

    def _ready_lines(self) -> list[Line]:
        return [line for line in self._state.backlog.lines.values() if line.parked_on is None]


def _clear_reasons(line: Line) -> None:
    for cohort in line.cohorts:
        for task in cohort.tasks:
            if task.reason is not None:
                task.reason = line.newcomers[task] = None

"""Why parked lines wait.

An autoscaler buys a node for every pod that is said to lack one. So pods that lack a node are promised quota,
in turn, and those for which none would be left are said to lack quota instead.
"""

from collections import Counter
from dataclasses import dataclass, replace

from yk_shim.core.account import Account
from yk_shim.core.gang.admission import lacking_account
from yk_shim.core.records import Application, Line, Task
from yk_shim.fit.nodes import Nodes
from yk_shim.fit.shape import Shape
from yk_shim.model.reasons import Forming, NoNode, Reason


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """`reason` is that of every task of the line, except that the tasks in `front` lack only a node."""

    reason: Reason
    front: frozenset[Task] = frozenset()
    front_reason: NoNode | None = None

    def of(self, task: Task) -> Reason:
        return self.front_reason if self.front_reason and task in self.front else self.reason

    def lacking_only_a_node(self, line: Line) -> int:
        return line.size if isinstance(self.reason, NoNode) else len(self.front)


class Diagnoser:
    """For one pass over the lines, in the order in which quota is promised."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._explained: dict[Shape, NoNode] = {}
        self._promised: Counter[tuple[Account, str]] = Counter()
        self._starting: dict[Account, set[Application]] = {}

    def diagnose(self, line: Line) -> Diagnosis:
        request, gang = line.shape.request, line.gang if line.parked_on is line.gang else None
        if gang is not None and not gang.is_complete:
            return Diagnosis(Forming(gang.size))
        if account := lacking_account(gang) if gang else line.blocking_account():
            wanted, subject = (gang.unplaced_request, "the gang") if gang else (request, "the pod")
            resource = account.lacks(wanted)
            return Diagnosis(
                account.over_quota(wanted, resource, 0, subject) if resource else account.too_many_applications()
            )
        if line.shape not in self._explained:
            self._explained[line.shape] = self._nodes.explain(line.shape)
        no_node = replace(self._explained[line.shape], gang=gang.size if gang else 0)

        room, tightest = self._room_for(line)
        if room >= line.size and not line.slots:
            self._promise(line, line.size)
            return Diagnosis(no_node)
        front, full = self._front(line, room)
        self._promise(line, len(front))
        if full is not None:
            rest: Reason = full.too_many_applications(len(self._starting[full]))
        elif tightest is not None and len(front) < line.size:
            rest = tightest[0].over_quota(request, tightest[1], self._promised[tightest])
        else:
            return Diagnosis(no_node)
        return Diagnosis(rest, frozenset(front), no_node if front else None)

    def _room_for(self, line: Line) -> tuple[int, tuple[Account, str] | None]:
        """How many of its tasks the unpromised quota covers, and the limit that covers no more."""
        room, tightest = line.size, None
        for account in line.accounts:
            for resource, limit in account.max.items():
                if needed := line.shape.request.get(resource):
                    covered = (limit - account.used.get(resource, 0) - self._promised[account, resource]) // needed
                    if covered < room:
                        room, tightest = max(0, covered), (account, resource)
        return room, tightest

    def _front(self, line: Line, room: int) -> tuple[list[Task], Account | None]:
        """Its first tasks up to `room`, and the account that ran out of application slots first, if one did."""
        front: list[Task] = []
        for cohort in line.cohorts.lowest(room):
            if len(front) == room:
                break
            for account in line.slots:
                starting = self._starting.setdefault(account, set())
                if cohort.app not in starting and account.applications + len(starting) >= account.max_applications:
                    return front, account
            for account in line.slots:
                self._starting[account].add(cohort.app)
            front += cohort.tasks.lowest(room - len(front))
        return front, None

    def _promise(self, line: Line, tasks: int) -> None:
        for account in line.accounts:
            for resource in account.max:
                self._promised[account, resource] += tasks * line.shape.request.get(resource, 0)

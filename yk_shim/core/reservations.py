"""Reservations keep a large pod from starving: one node stops taking smaller pods until it has room for it.

A reserved node stands partly idle, so they are few: one for each line, on at most a tenth of the nodes.
"""

from dataclasses import dataclass

from yk_shim.core.records import Line
from yk_shim.core.state import State
from yk_shim.fit.node import NodeRecord

_WAIT_BEFORE_RESERVING = 2.0
_NODES_PER_RESERVATION = 10
# The pods on a reserved node may themselves wait for small pods, as a Spark driver does for its executors.
# So a reservation lapses, and lasts twice as long the next time, until it outlasts the longest job.
_FIRST_TERM = 600.0


@dataclass(frozen=True, slots=True)
class Reservation:
    node: NodeRecord
    ends: float


class Reservations:
    def __init__(self, state: State) -> None:
        self._nodes = state.nodes
        self.by_line: dict[Line, Reservation] = {}
        self._lapses: dict[Line, int] = {}

    def served(self, line: Line) -> None:
        self._lapses.pop(line, None)
        self._cancel(line)

    def drop_deserted(self) -> None:
        """Of lines whose pods have all gone, and of nodes that have."""
        for line, reservation in list(self.by_line.items()):
            if not line.size or reservation.node not in self._nodes.reserved:
                self._cancel(line)

    def revise(self, short_of_nodes: list[Line], now: float) -> float | None:
        """Take the lines that lack only a node. Returns when to revise again if nothing else happens."""
        wanting = dict.fromkeys(line for line in short_of_nodes if line.size and line.stuck_since is not None)
        self._lapses = {line: lapses for line, lapses in self._lapses.items() if line.size}
        self.drop_deserted()
        for line, reservation in list(self.by_line.items()):
            if now >= reservation.ends:
                self._lapses[line] = self._lapses.get(line, 0) + 1
                line.stuck_since = now
                self._cancel(line)
            elif line.blocking_account() or not self._nodes.reservable(line.shape)[reservation.node.row]:
                self._cancel(line)

        most = max(1, len(self._nodes.table) // _NODES_PER_RESERVATION)
        deadlines = []
        for line in sorted(wanting, key=lambda line: (-line.shape.priority, line.stuck_since)):
            due = (line.stuck_since or 0.0) + _WAIT_BEFORE_RESERVING
            if len(self.by_line) >= most:
                break
            if now < due:
                deadlines.append(due)
            elif line not in self.by_line and (node := self._nodes.reserve(line.shape)):
                self.by_line[line] = Reservation(node, now + _FIRST_TERM * 2 ** self._lapses.get(line, 0))
        return min([*deadlines, *(each.ends for each in self.by_line.values())], default=None)

    def _cancel(self, line: Line) -> None:
        if reservation := self.by_line.pop(line, None):
            self._nodes.unreserve(reservation.node)

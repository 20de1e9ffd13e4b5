"""Reservations keep large pods from starving: a node stops taking smaller pods until it has room for one.

A reserved node stands partly idle, so they are rationed. The lines that have been stuck longest get one node each,
on a tenth of the nodes, so that every pod runs in the end. The line whose turn it is gets up to a fifth more, so
that a queue of large pods reaches its share.
"""

from collections.abc import Mapping

from yk_shim.core.journal import Change
from yk_shim.core.queues.order import turn_of
from yk_shim.core.records import Line
from yk_shim.core.state import State
from yk_shim.fit.node import NodeRecord

_WAIT_BEFORE_RESERVING = 2.0
_NODES_PER_STUCK_LINE = 10
_NODES_PER_EXTRA = 5
# Each takes a pass over the nodes, and a revision must fit in a slice.
_NEW_PER_REVISION = 20
# The pods on a reserved node may themselves wait for small pods, as a Spark driver does for its executors.
# So a line's reservations lapse, and last twice as long the next time, until they outlast the longest job.
_FIRST_TERM = 600.0


class Reservations:
    def __init__(self, state: State) -> None:
        self._nodes, self._chronicle = state.nodes, state.chronicle
        self.by_line: dict[Line, list[NodeRecord]] = {}
        self.changes = 0
        self._count = 0
        self._ends: dict[Line, float] = {}
        self._lapses: dict[Line, int] = {}

    def take_over(self, line: Line, node: NodeRecord, now: float) -> None:
        """For a copy of the state: a reservation that was made in the original."""
        self._nodes.reserve_node(node, line.shape)
        self._record(line, node, now)

    def served(self, line: Line, node: NodeRecord, now: float) -> None:
        self._lapses.pop(line, None)
        if held := self.by_line.get(line):
            self._ends[line] = now + _FIRST_TERM
            self._cancel(line, [node if node in held else held[-1]])

    def drop_deserted(self) -> None:
        """Those whose pods have gone, and those whose nodes have."""
        reserved = self._nodes.reserved
        if self._count != len(reserved):
            for line, held in list(self.by_line.items()):
                self._cancel(line, [node for node in held if node not in reserved])
        for line in [line for line, held in self.by_line.items() if line.size < len(held)]:
            self._cancel(line, self.by_line[line][line.size :])

    def revise(self, wanting: Mapping[Line, int], now: float) -> float | None:
        """Take how many pods of each line lack only a node. Returns when to revise again if nothing happens."""
        self._lapses = {line: lapses for line, lapses in self._lapses.items() if line.size}
        self.drop_deserted()
        self._drop_useless(now)
        since = {line: line.stuck_since for line in wanting if line.size and line.stuck_since is not None}
        due = [line for line in since if line in self.by_line or now >= since[line] + _WAIT_BEFORE_RESERVING]
        nodes, budget = len(self._nodes.table), self.changes + _NEW_PER_REVISION

        in_turn = sorted(due, key=lambda line: turn_of(line, self._nodes.capacity))
        first = next((line for line in in_turn if self._nodes.reservable(line.shape).any()), None)
        for line, held in list(self.by_line.items()):
            if line is not first:
                self._cancel(line, held[1:])
        for line in sorted(due, key=lambda line: (-line.shape.priority, since[line])):
            if len(self.by_line) >= max(1, nodes // _NODES_PER_STUCK_LINE) or self.changes >= budget:
                break
            if line not in self.by_line:
                self._reserve(line, now)
        if first is not None:
            most = min(wanting[first], first.size, (first in self.by_line) + nodes // _NODES_PER_EXTRA)
            while len(self.by_line.get(first, ())) < most and self.changes < budget and self._reserve(first, now):
                pass

        waits = (start + _WAIT_BEFORE_RESERVING for start in since.values())
        return min([*(end for end in waits if end > now), *self._ends.values()], default=None)

    def _drop_useless(self, now: float) -> None:
        for line, held in list(self.by_line.items()):
            if now >= self._ends[line]:
                self._lapses[line] = self._lapses.get(line, 0) + 1
                line.stuck_since = now
                self._cancel(line, held)
            elif line.blocking_account() or (line.gang and not line.gang.gathering):
                self._cancel(line, held)
            else:
                hopeful = self._nodes.reservable(line.shape)
                self._cancel(line, [node for node in held if not hopeful[node.row]])

    def _reserve(self, line: Line, now: float) -> bool:
        node = self._nodes.reserve(line.shape)
        if node is not None:
            self._record(line, node, now)
        return node is not None

    def _record(self, line: Line, node: NodeRecord, now: float) -> None:
        self.by_line.setdefault(line, []).append(node)
        self._ends.setdefault(line, now + _FIRST_TERM * 2 ** self._lapses.get(line, 0))
        self._chronicle.reserved(Change.ADD, node.name, line.shape.request)
        self._count += 1
        self.changes += 1

    def _cancel(self, line: Line, nodes: list[NodeRecord]) -> None:
        held = self.by_line[line]
        for node in list(nodes):
            held.remove(node)
            self._nodes.unreserve(node)
            self._chronicle.reserved(Change.REMOVE, node.name, line.shape.request)
            self._count -= 1
            self.changes += 1
        if not held:
            del self.by_line[line], self._ends[line]

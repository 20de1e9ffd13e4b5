"""How many of something each node has."""

import numpy as np

from yk_shim.fit.node import NodeRecord
from yk_shim.fit.table import Amounts, NodeTable


class NodeCounts:
    """Most are never asked for as a column, so that is made on demand, and then kept up to date."""

    __slots__ = ("_column", "_layout", "_table", "by_node")

    def __init__(self, table: NodeTable) -> None:
        self.by_node: dict[NodeRecord, int] = {}
        self._table = table
        self._column: Amounts | None = None
        self._layout = -1

    def add(self, node: NodeRecord, change: int) -> None:
        if count := self.by_node.get(node, 0) + change:
            self.by_node[node] = count
        else:
            self.by_node.pop(node, None)
        if self._column is not None and self._layout == self._table.layout and node.row >= 0:
            self._column[node.row] = count

    def column(self) -> Amounts:
        """Do not change it. Pods on nodes that are not known are left out."""
        if self._column is None or self._layout != self._table.layout:
            self._column, self._layout = np.zeros(len(self._table.records), dtype=np.int64), self._table.layout
            for node, count in self.by_node.items():
                if node.row >= 0:
                    self._column[node.row] = count
        return self._column

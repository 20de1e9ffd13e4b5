"""A node reserved for a large pod takes no smaller one. The end of the reservation lifts this.

It stays open to a pod that is at least as large in every resource: where that one fits, the reserving pod
fits too, and the order of the queues decides. It also stays open to higher priorities and to DaemonSets.
"""

from collections.abc import Mapping

from yk_shim.fit.node import NodeRecord
from yk_shim.fit.shape import Shape

CAUSE = "reserved for a larger pod"


def closed_rows(reserved: Mapping[NodeRecord, Shape], shape: Shape) -> list[int]:
    if shape.daemon:
        return []
    # Many nodes are reserved for the very same shape, and hashing one costs more than comparing identities.
    holders = {id(holder): holder for holder in reserved.values()}
    closing = {key for key, holder in holders.items() if _keeps_out(holder, shape)}
    return [node.row for node, holder in reserved.items() if id(holder) in closing]


def _keeps_out(holder: Shape, shape: Shape) -> bool:
    smaller = any(shape.request.get(resource, 0) < amount for resource, amount in holder.demands)
    return smaller and shape.priority <= holder.priority

"""A cordoned node takes only pods that tolerate the cordon. Only a change to a node can lift this."""

from yk_shim.fit.filters.taints import is_tolerated
from yk_shim.fit.shape import Shape
from yk_shim.fit.table import Mask, NodeTable
from yk_shim.model.objects import Taint

CAUSE = "cordoned"

CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


def passing(table: NodeTable, shape: Shape) -> Mask:
    tolerated = is_tolerated(CORDON, shape.constraints.tolerations)
    return table.attribute("cordon", lambda node: node.spec.unschedulable).where(
        lambda cordoned: tolerated or not cordoned
    )

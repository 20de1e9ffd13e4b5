"""The cluster's nodes: what is on them, which one a pod should get, and why none will do."""

from collections.abc import Iterable, Iterator

import numpy as np

from yk_shim.fit.filters import cordon, node_affinity, reservations, resources, taints
from yk_shim.fit.node import NodeRecord, Resident
from yk_shim.fit.shape import Shape
from yk_shim.fit.table import Mask, NodeTable
from yk_shim.model.objects import Node, ObjectMeta
from yk_shim.model.reasons import NoNode
from yk_shim.model.resources import Total, add, from_thousandths, in_thousandths

# In kube-scheduler's order; a node is counted under the first that it fails.
_STATIC_FILTERS = (cordon, taints, node_affinity)
_MASKS_KEPT = 2048


class Nodes:
    def __init__(self) -> None:
        self.table = NodeTable()
        self.by_name: dict[str, NodeRecord] = {}
        self.residents: dict[str, Resident] = {}
        self.capacity: Total = {}
        self.reserved: dict[NodeRecord, Shape] = {}
        # Nodes that may now take a pod that they refused before.
        self._improved: set[NodeRecord] = set()
        # Only masks that no bind can change are kept.
        self._static_masks: dict[bytes, Mask] = {}
        self._closed_rows: dict[Shape, list[int]] = {}

    def set_node(self, node: Node) -> bool:
        """Whether anything that we read changed. Most updates are heartbeats."""
        record = self._record(node.metadata.name)
        old, record.object = record.object, node
        if old and (old.metadata.labels, old.spec, old.status) == (node.metadata.labels, node.spec, node.status):
            return False
        if old is None:
            self.table.insert(record)
        add(self.capacity, record.capacity, -1)
        record.capacity = from_thousandths(in_thousandths(node.status.allocatable))
        add(self.capacity, record.capacity)
        self.table.node_changed(record)
        self._static_masks.clear()
        self._improved.add(record)
        return True

    def remove_node(self, gone: ObjectMeta) -> bool:
        """Its pods stay counted until they go too, as the node may come back."""
        record = self.by_name.get(gone.name)
        if record is None or record.object is None or record.object.metadata.uid != gone.uid:
            return False
        self.unreserve(record)
        self._improved.discard(record)
        self.table.remove(record)
        add(self.capacity, record.capacity, -1)
        record.object, record.capacity = None, {}
        self._static_masks.clear()
        self._drop_if_unused(record)
        return True

    def move_in(self, resident: Resident) -> None:
        record = self._record(resident.node)
        uid = resident.pod.metadata.uid
        record.residents[uid] = self.residents[uid] = resident
        self._count(record, resident, 1)

    def move_out(self, uid: str) -> None:
        resident = self.residents.pop(uid)
        record = self.by_name[resident.node]
        del record.residents[uid]
        self._count(record, resident, -1)
        if record.object is not None:
            self._improved.add(record)
        self._drop_if_unused(record)

    def choose(self, shape: Shape) -> NodeRecord | None:
        return self.table.best(self._fitting(shape))

    def explain(self, shape: Shape) -> NoNode:
        counts = ((cause, int(np.count_nonzero(mask))) for cause, mask in self._causes(shape))
        return NoNode(len(self.table), tuple((cause, count) for cause, count in counts if count))

    def unblocked(self, shapes: Iterable[Shape]) -> list[Shape]:
        """Those that fit a node which improved since the last call."""
        if not self._improved:
            return []
        rows = [record.row for record in self._improved]
        self._improved.clear()
        most = {resource: int(column[rows].max()) for resource, column in self.table.free.items()}
        return [
            shape
            for shape in shapes
            if all(most.get(resource, 0) >= amount for resource, amount in shape.demands)
            and self._fitting(shape)[rows].any()
        ]

    def reservable(self, shape: Shape) -> Mask:
        """The nodes that would take the pod if their pods ran to their end."""
        mask = self._static_mask(shape).copy()
        resources.narrow(mask, self.table, self.table.attainable, shape)
        return mask

    def reserve(self, shape: Shape) -> NodeRecord | None:
        """Take the unreserved node that is closest to having room."""
        mask = self.reservable(shape)
        mask[[record.row for record in self.reserved]] = False
        if not mask.any():
            return None
        lacking = np.sum([np.maximum(0.0, 1.0 - self.table.free[name] / need) for name, need in shape.demands], axis=0)
        record = self.table.best(mask & (lacking == lacking[mask].min()))
        if record is not None:
            self.reserved[record] = shape
            self._closed_rows.clear()
        return record

    def unreserve(self, record: NodeRecord) -> None:
        if self.reserved.pop(record, None) is not None:
            self._closed_rows.clear()
            self._improved.add(record)

    def _fitting(self, shape: Shape) -> Mask:
        mask = self._static_mask(shape).copy()
        resources.narrow(mask, self.table, self.table.free, shape)
        if self.reserved:
            mask[self._closed_by_reservations(shape)] = False
        return mask

    def _causes(self, shape: Shape) -> Iterator[tuple[str, Mask]]:
        left = self.table.present.copy()
        for rule in _STATIC_FILTERS:
            passing = rule.passing(self.table, shape.constraints)
            yield rule.CAUSE, left & ~passing
            left &= passing
        yield from resources.causes(left, self.table, shape)
        resources.narrow(left, self.table, self.table.free, shape)
        yield reservations.CAUSE, left[self._closed_by_reservations(shape)]

    def _static_mask(self, shape: Shape) -> Mask:
        mask = self._static_masks.get(shape.constraints_key)
        if mask is None:
            mask = self.table.present.copy()
            for rule in _STATIC_FILTERS:
                mask &= rule.passing(self.table, shape.constraints)
            if len(self._static_masks) >= _MASKS_KEPT:
                self._static_masks.clear()
            self._static_masks[shape.constraints_key] = mask
        return mask

    def _closed_by_reservations(self, shape: Shape) -> list[int]:
        rows = self._closed_rows.get(shape)
        if rows is None:
            if len(self._closed_rows) >= _MASKS_KEPT:
                self._closed_rows.clear()
            rows = self._closed_rows[shape] = reservations.closed_rows(self.reserved, shape)
        return rows

    def _count(self, record: NodeRecord, resident: Resident, times: int) -> None:
        add(record.used, resident.request, times)
        if resident.lasting:
            add(record.lasting, resident.request, times)
        if record.object is not None:
            self.table.usage_changed(record, resident.request, lasting=resident.lasting)

    def _record(self, name: str) -> NodeRecord:
        if name not in self.by_name:
            self.by_name[name] = NodeRecord(name)
        return self.by_name[name]

    def _drop_if_unused(self, record: NodeRecord) -> None:
        if record.object is None and not record.residents:
            del self.by_name[record.name]

"""Counting, node by node, the pods that some selector picks.

A count starts when it is first asked for and is then kept up to date. Both steps go through indexes by label,
so their cost does not grow with the number of unrelated pods.
"""

from collections.abc import Iterable

from msgspec import Struct

from yk_shim.fit.counts import NodeCounts
from yk_shim.fit.node import NodeRecord, Resident
from yk_shim.fit.pod_sets import AnchorIndex, NamespaceLabels, PodSet
from yk_shim.fit.table import Amounts, NodeTable
from yk_shim.fit.wakeups import Wakeups
from yk_shim.model.objects import ObjectMeta, Requirement

_IDLE_COUNTS_KEPT = 256


class Question(Struct, frozen=True, gc=False, cache_hash=True):
    """The pods that are in all of these sets. It is also the topic under which a change in them is reported."""

    sets: tuple[PodSet, ...]
    with_terminating: bool = True

    def counts(self, pod: ObjectMeta, namespaces: NamespaceLabels) -> bool:
        present = self.with_terminating or pod.deletion_timestamp is None
        return present and all(each.contains(pod, namespaces) for each in self.sets)


class Census:
    def __init__(
        self, table: NodeTable, nodes: dict[str, NodeRecord], namespaces: NamespaceLabels, wakeups: Wakeups
    ) -> None:
        self._table, self._nodes, self._namespaces, self._wakeups = table, nodes, namespaces, wakeups
        self.counts: dict[Question, NodeCounts] = {}
        self._questions: AnchorIndex[Question] = AnchorIndex()
        # Only for the label keys that a selector has used.
        self._residents: dict[str, dict[str, set[Resident]]] = {}

    def column(self, question: Question) -> Amounts:
        if question not in self.counts:
            self._start(question)
        return self.counts[question].column()

    def count(self, node: NodeRecord, resident: Resident, change: int) -> None:
        if not self.counts:
            return
        pod = resident.pod.metadata
        for key in self._residents.keys() & pod.labels.keys():
            by_value, value = self._residents[key], pod.labels[key]
            if change > 0:
                by_value.setdefault(value, set()).add(resident)
            else:
                by_value[value].remove(resident)
                if not by_value[value]:
                    del by_value[value]
        for question in self._questions.concerning(pod.labels):
            if question.counts(pod, self._namespaces):
                self.counts[question].add(node, change)
                self._wakeups.changed(question)

    def namespace_relabelled(self) -> None:
        for question in [each for each in self.counts if any(pods.namespace_labels for pods in each.sets)]:
            self._stop(question)
            self._start(question)
            self._wakeups.changed(question)

    def _start(self, question: Question) -> None:
        if len(self.counts) > _IDLE_COUNTS_KEPT + 2 * len(self._wakeups.waiting):
            for idle in [each for each in self.counts if each not in self._wakeups.waiting][:_IDLE_COUNTS_KEPT]:
                self._stop(idle)
        anchors = [anchor for pods in question.sets for anchor in pods.anchors()]
        anchor = min(anchors, key=self._commonness, default=None)
        counts = self.counts[question] = NodeCounts(self._table)
        self._questions.add(question, anchor)
        if all(pods.labels is not None for pods in question.sets):
            for resident in self._everyone() if anchor is None else set().union(*self._having(anchor)):
                if question.counts(resident.pod.metadata, self._namespaces):
                    counts.add(self._nodes[resident.node], 1)

    def _stop(self, question: Question) -> None:
        del self.counts[question]
        self._questions.remove(question)
        if not self.counts:
            self._residents.clear()

    def _commonness(self, anchor: Requirement) -> int:
        return sum(map(len, self._having(anchor))) + self._questions.crowding(anchor)

    def _having(self, anchor: Requirement) -> list[set[Resident]]:
        by_value = self._residents.get(anchor.key)
        if by_value is None:
            by_value = self._residents[anchor.key] = {}
            for resident in self._everyone():
                if (value := resident.pod.metadata.labels.get(anchor.key)) is not None:
                    by_value.setdefault(value, set()).add(resident)
        return [by_value[value] for value in anchor.values if value in by_value]

    def _everyone(self) -> Iterable[Resident]:
        return (resident for node in self._nodes.values() for resident in node.residents.values())

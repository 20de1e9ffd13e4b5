"""Pods and nodes as they would be after a change."""

from collections.abc import Iterable

from msgspec.structs import replace

from yk_shim.engine.explain.changes import AddNodes, Change, EditPod, Tolerate
from yk_shim.fit.filters.cordon import CORDON
from yk_shim.model.objects import Affinity, Node, NodeStatus, ObjectMeta, Pod, Taint, Toleration
from yk_shim.model.resources import VCORE, format_amount

# No real node has such a name, and it loses every tie.
_NEW = "~new-"
HOSTNAME = "kubernetes.io/hostname"
# The fields below `spec` that can keep a pod off every node, those that do least harm to drop first.
RULES = (
    "topologySpreadConstraints",
    "affinity.podAntiAffinity",
    "affinity.podAffinity",
    "affinity.nodeAffinity",
    "nodeSelector",
)


def edited(pod: Pod, changes: Iterable[Change]) -> Pod:
    for change in changes:
        if isinstance(change, Tolerate):
            pod = tolerating(pod, [change.taint])
        elif isinstance(change, EditPod):
            pod = without(pod, change.remove_fields)
    return pod


def tolerating(pod: Pod, taints: Iterable[Taint]) -> Pod:
    more = (Toleration(taint.key, "Equal", taint.value, taint.effect) for taint in taints)
    return replace(pod, spec=replace(pod.spec, tolerations=(*pod.spec.tolerations, *more)))


def without(pod: Pod, rules: Iterable[str]) -> Pod:
    spec = pod.spec
    for rule in rules:
        if rule == "topologySpreadConstraints":
            spec = replace(spec, topology_spread_constraints=())
        elif rule == "nodeSelector":
            spec = replace(spec, node_selector=None)
        elif spec.affinity is not None:
            kept = spec.affinity
            affinity = Affinity(
                None if rule == "affinity.nodeAffinity" else kept.node_affinity,
                None if rule == "affinity.podAffinity" else kept.pod_affinity,
                None if rule == "affinity.podAntiAffinity" else kept.pod_anti_affinity,
            )
            spec = replace(spec, affinity=affinity)
    return replace(pod, spec=spec)


def uncordoned(node: Node) -> Node:
    """The node controller takes the cordon's taint off with it."""
    taints = tuple(taint for taint in node.spec.taints if taint.key != CORDON.key)
    return replace(node, spec=replace(node.spec, unschedulable=False, taints=taints))


def model_of(node: Node) -> Node:
    """What a new node of the same group would share with it."""
    labels = {key: value for key, value in node.metadata.labels.items() if key != HOSTNAME}
    return Node(ObjectMeta(labels=labels), uncordoned(node).spec)


def is_new(node: str) -> bool:
    return node.startswith(_NEW)


def new_node(change: AddNodes, number: int) -> Node:
    name, model = f"{_NEW}{number:06}", change.model
    metadata = replace(model.metadata, name=name, uid=name, labels={**model.metadata.labels, HOSTNAME: name})
    amounts = {"cpu" if key == VCORE else key: format_amount(key, each) for key, each in change.allocatable.items()}
    return Node(metadata, model.spec, NodeStatus(amounts))

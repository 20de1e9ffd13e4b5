"""What someone could change for a pod's sake. Each is a value that can say itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from yk_shim.model.objects import Node, ObjectMeta, Taint
from yk_shim.model.resources import PODS, Resources, describe_amount, format_amount
from yk_shim.model.text import printable, quoted

# In the place of a resource, for `maxapplications`.
APPLICATIONS = "applications"
LimitKind = Literal["queue", "user", "group"]
_NAMES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class RaiseLimit:
    """`where` says where the limit is set, if not in an entry of its own in `queues.yaml`."""

    queue: str
    limit: LimitKind
    name: str
    resource: str
    now: int
    to: int
    where: str = ""

    @property
    def message(self) -> str:
        holder = f"queue {self.queue}"
        if self.limit != "queue":
            holder = f"{self.limit} {quoted(self.name)} in {holder}"
        what = "maxapplications" if self.resource == APPLICATIONS else f"the max {printable(self.resource)}"
        amounts = f"from {format_amount(self.resource, self.now)} to {format_amount(self.resource, self.to)}"
        return f"raise {what} of {holder} {amounts}" + (f" ({self.where})" if self.where else "")


@dataclass(frozen=True, slots=True)
class AddNodes:
    """`model` has their labels and taints, and no name. `like` is the node that it was taken from, if any."""

    model: Node
    allocatable: Resources
    like: str = ""
    enlarged: bool = False
    count: int = 1

    @property
    def message(self) -> str:
        nodes = "1 node" if self.count == 1 else f"{self.count} nodes"
        size = ", ".join(describe_amount(*each) for each in self.allocatable.items() if each[0] != PODS)
        if self.like:
            return f"add {nodes} like {self.like}" + (f", but with {size}" if self.enlarged else f" ({size})")
        message = f"add {nodes} with {size}" if size else f"add {nodes}"
        if labels := ", ".join(printable(f"{key}={value}") for key, value in self.model.metadata.labels.items()):
            message += f", labelled {labels} (no usable node has these labels, so check their spelling in the pod)"
        return message


@dataclass(frozen=True, slots=True)
class Uncordon:
    node: str

    @property
    def message(self) -> str:
        return f"uncordon node {self.node}"


@dataclass(frozen=True, slots=True)
class Tolerate:
    taint: Taint

    @property
    def message(self) -> str:
        taint = self.taint
        pair = f"{taint.key}={taint.value}" if taint.value else taint.key
        return f"let the pod tolerate the taint {printable(pair)}:{taint.effect}"


@dataclass(frozen=True, slots=True)
class EndPods:
    node: str
    pods: tuple[ObjectMeta, ...]

    @property
    def names(self) -> list[str]:
        return [f"{pod.namespace}/{pod.name}" for pod in self.pods]

    @property
    def message(self) -> str:
        rest = len(self.pods) - _NAMES_SHOWN
        names = ", ".join(self.names[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
        return f"end {names} on node {self.node}"


@dataclass(frozen=True, slots=True)
class EditPod:
    remove_labels: tuple[str, ...] = ()
    remove_annotations: tuple[str, ...] = ()
    # Paths below `spec`.
    remove_fields: tuple[str, ...] = ()
    set_labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def message(self) -> str:
        removed = [
            *(f"label {key}" for key in self.remove_labels),
            *(f"annotation {key}" for key in self.remove_annotations),
            *(f"spec.{path}" for path in self.remove_fields),
        ]
        clauses = [f"with label {key}={quoted(value)}" for key, value in self.set_labels.items()]
        clauses += [f"without {' and '.join(removed)}"] if removed else []
        return f"submit the pod again {', and '.join(clauses)}"


@dataclass(frozen=True, slots=True)
class Advice:
    message: str


Change = RaiseLimit | AddNodes | Uncordon | Tolerate | EndPods | EditPod | Advice


@dataclass(frozen=True, slots=True)
class Remedy:
    changes: tuple[Change, ...]
    rehearsed: bool
    message: str

"""Why a pod waits: a kind and numbers, put into words only when someone reads them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from yk_shim.model.resources import describe_amount, format_amount

# Autoscalers buy nodes for the first, and leave the second alone.
UNSCHEDULABLE = "Unschedulable"
SKIPPED = "SchedulingSkipped"

EventKind = tuple[Literal["Normal", "Warning"], str]
_CAUSES_SHOWN = 8


class Reason(ABC):
    @property
    @abstractmethod
    def message(self) -> str: ...

    @property
    def condition(self) -> str:
        """The reason of the pod's `PodScheduled` condition."""
        return SKIPPED

    @property
    def event(self) -> EventKind:
        return "Normal", "Informational"

    @property
    def kind(self) -> Hashable:
        """Equal for reasons that differ only in amounts that move while the cluster works."""
        return self


@dataclass(frozen=True)
class NoNode(Reason):
    """`causes` counts the nodes that each one rules out. A `pinned` pod has its one node, so no new one would help."""

    nodes: int
    causes: tuple[tuple[str, int], ...]
    pinned: bool = False
    # The size of the gang, when that is what does not fit.
    gang: int = 0

    @property
    def message(self) -> str:
        if not self.nodes:
            return "the cluster has no nodes"
        counted = [f"{count} {cause}" for cause, count in self.causes[:_CAUSES_SHOWN]]
        if len(self.causes) > _CAUSES_SHOWN:
            counted.append(f"and {len(self.causes) - _CAUSES_SHOWN} more causes")
        if self.gang:
            lack = f"the {self.nodes} nodes have no room for all {self.gang} pods of the gang at once"
            return f"{lack}: {', '.join(counted)}" if counted else lack
        return f"0/{self.nodes} nodes are available: {', '.join(counted)}"

    @property
    def condition(self) -> str:
        return SKIPPED if self.pinned else UNSCHEDULABLE

    @property
    def event(self) -> EventKind:
        return "Normal", "PodUnschedulable"

    @property
    def kind(self) -> Hashable:
        return NoNode, self.gang, frozenset(cause for cause, _ in self.causes)


@dataclass(frozen=True)
class OverQuota(Reason):
    """`holder` is a queue, or a user or group in one. `promised` is wanted by pods ahead that wait for a node."""

    holder: str
    resource: str
    needed: int
    used: int
    limit: int
    promised: int = 0
    subject: str = "the pod"

    @property
    def message(self) -> str:
        needs = f"{self.subject} needs {describe_amount(self.resource, self.needed)}"
        limit = format_amount(self.resource, self.limit)
        if self.needed > self.limit:
            return f"{needs}, more than the whole max of {limit} of {self.holder}; ask for less or raise the max"
        used = format_amount(self.resource, self.used)
        promised = format_amount(self.resource, self.promised)
        ahead = f", with {promised} more for pods that wait for a node" if self.promised else ""
        return f"{needs}, and {self.holder} uses {used} of its max of {limit}{ahead}"

    @property
    def kind(self) -> Hashable:
        return OverQuota, self.holder, self.resource, self.limit, bool(self.promised), self.subject


@dataclass(frozen=True)
class TooManyApplications(Reason):
    holder: str
    running: int
    limit: int
    promised: int = 0

    @property
    def message(self) -> str:
        ahead = f", with {self.promised} more waiting for a node" if self.promised else ""
        return f"{self.holder} runs {self.running} of at most {self.limit} applications{ahead}"

    @property
    def kind(self) -> Hashable:
        return TooManyApplications, self.holder, self.limit, bool(self.promised)


@dataclass(frozen=True)
class AwaitingVolumes(Reason):
    node: str
    claims: tuple[str, ...]

    @property
    def message(self) -> str:
        return f"has room on node {self.node}, and waits for these claims to be bound: {', '.join(self.claims)}"

    @property
    def event(self) -> EventKind:
        return "Normal", "WaitingForVolumes"


@dataclass(frozen=True)
class Forming(Reason):
    placeholders: int

    @property
    def message(self) -> str:
        return (
            f"waits until all {self.placeholders} placeholders of its gang have nodes; the pods named tg-... say more"
        )

    @property
    def event(self) -> EventKind:
        return "Normal", "GangScheduling"


@dataclass(frozen=True)
class Awaiting(Reason):
    node: str
    pods: int

    @property
    def message(self) -> str:
        pods = "1 pod" if self.pods == 1 else f"{self.pods} pods"
        return f"has been given room on node {self.node}, and waits for {pods} to end"

    @property
    def event(self) -> EventKind:
        return "Normal", "Preempting"


@dataclass(frozen=True)
class Held(Reason):
    """Something about the pod itself, which neither nodes nor quota would change."""

    text: str
    code: str = SKIPPED
    event_reason: str = "FailedScheduling"

    @property
    def message(self) -> str:
        return self.text

    @property
    def condition(self) -> str:
        return self.code

    @property
    def event(self) -> EventKind:
        return "Warning", self.event_reason

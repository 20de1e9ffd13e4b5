"""What the engine asks to be written to the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Ref:
    kind: str
    namespace: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True, slots=True)
class Bind:
    pod: Ref
    node: str
    annotations: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class MarkWaiting:
    """Set `PodScheduled=False`, only on this version of the pod. `first` when it was not False before."""

    pod: Ref
    version: str
    reason: str
    message: str
    first: bool


@dataclass(frozen=True, slots=True)
class FailPod:
    """Set the phase Failed, only on this version of the pod: a later one may be bound."""

    pod: Ref
    version: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class RecordEvent:
    regarding: Ref
    type: Literal["Normal", "Warning"]
    reason: str
    note: str


Effect = Bind | MarkWaiting | FailPod | RecordEvent

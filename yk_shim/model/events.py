"""What the engine is told about the cluster."""

from dataclasses import dataclass

from yk_shim.model.objects import KubeObject, ObjectMeta


@dataclass(frozen=True, slots=True)
class Seen:
    """An object exists in this state. The same state may be seen again."""

    object: KubeObject


@dataclass(frozen=True, slots=True)
class Gone:
    kind: type[KubeObject]
    metadata: ObjectMeta


@dataclass(frozen=True, slots=True)
class Synced:
    """Every object that existed at start-up has been seen."""


@dataclass(frozen=True, slots=True)
class BindDone:
    """The pod is bound, to `node`: not the one asked for if someone else got there first."""

    uid: str
    node: str


@dataclass(frozen=True, slots=True)
class BindRefused:
    """The Binding was not applied and never will be."""

    uid: str
    message: str


@dataclass(frozen=True, slots=True)
class BindStalled:
    """The outcome is still unknown after several tries. The same Binding goes on being repeated."""

    uid: str
    message: str

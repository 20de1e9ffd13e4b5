"""Finding the pod, or the template of pods, in each kind of object that the webhook reviews."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

import msgspec

from admission.review import Kind, decode
from yk_shim.model.objects import OwnerReference, Trimmed

POD = Kind("", "Pod")
_CRON_JOB = Kind("batch", "CronJob")


class TemplateMeta(Trimmed, frozen=True):
    """None and empty differ: a patch must create a map that is absent."""

    name: str = ""
    generate_name: str = ""
    uid: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None


class TemplateSpec(Trimmed, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""
    priority_class_name: str = ""


class Template(Trimmed, frozen=True):
    """A pod, or the template of a workload's pods."""

    spec: TemplateSpec
    metadata: TemplateMeta | None = None

    @property
    def labels(self) -> Mapping[str, str]:
        return (self.metadata and self.metadata.labels) or {}

    @property
    def annotations(self) -> Mapping[str, str]:
        return (self.metadata and self.metadata.annotations) or {}


class _WorkloadSpec(Trimmed, frozen=True):
    template: Template


class _Workload(Trimmed, frozen=True):
    spec: _WorkloadSpec


class _CronJobSpec(Trimmed, frozen=True):
    job_template: _Workload


class _CronJob(Trimmed, frozen=True):
    spec: _CronJobSpec


class _Named(Trimmed, frozen=True):
    metadata: TemplateMeta | None = None


_Reader = tuple[msgspec.json.Decoder[Any], Callable[[Any], Template]]
_WORKLOAD: _Reader = msgspec.json.Decoder(_Workload), attrgetter("spec.template")
_READERS: dict[Kind, _Reader] = {
    POD: (msgspec.json.Decoder(Template), lambda pod: pod),
    Kind("apps", "Deployment"): _WORKLOAD,
    Kind("apps", "ReplicaSet"): _WORKLOAD,
    Kind("apps", "StatefulSet"): _WORKLOAD,
    Kind("apps", "DaemonSet"): _WORKLOAD,
    Kind("batch", "Job"): _WORKLOAD,
    Kind("", "ReplicationController"): _WORKLOAD,
    _CRON_JOB: (msgspec.json.Decoder(_CronJob), attrgetter("spec.job_template.spec.template")),
}
KINDS = frozenset(_READERS)
_any_decoder = msgspec.json.Decoder()
_named_decoder = msgspec.json.Decoder(_Named)


def read_template(kind: Kind, content: msgspec.Raw, field: str = "object") -> Template:
    """`kind` is one of KINDS, and `field` names the request's field in a ReviewError."""
    decoder, find = _READERS[kind]
    return find(decode(decoder, content, f"request.{field} is not a {kind.kind}"))


def template_path(kind: Kind) -> tuple[str, ...]:
    if kind == POD:
        return ()
    return ("spec", "jobTemplate", "spec", "template") if kind == _CRON_JOB else ("spec", "template")


def read_spec(kind: Kind, content: msgspec.Raw) -> object:
    """The whole spec of the pod or template, of an object that `read_template` has read. Raises ReviewError."""
    found = decode(_any_decoder, content, f"the {kind.kind} is unreadable")
    for step in (*template_path(kind), "spec"):
        found = found[step]
    return found


def read_metadata(content: msgspec.Raw, field: str = "object") -> TemplateMeta:
    """The object's own metadata, not its template's. Raises ReviewError."""
    return decode(_named_decoder, content, f"request.{field} has unreadable metadata").metadata or TemplateMeta()


def read_name(content: msgspec.Raw) -> str:
    """The object's own name, or the prefix of one that is yet to be generated. Raises ReviewError."""
    metadata = read_metadata(content)
    return metadata.name or metadata.generate_name

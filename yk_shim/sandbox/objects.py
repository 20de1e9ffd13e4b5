"""Builders of Kubernetes objects with good defaults, and readers of what became of a pod."""

import json
from collections.abc import Mapping
from typing import Any

from yk_shim.kube.blocking import Json
from yk_shim.model import gangs, keys

Strings = Mapping[str, str]


def node(
    name: str, *, cpu: str = "16", memory: str = "64Gi", pods: int = 110, labels: Strings | None = None, **spec: Any
) -> Json:
    """Further keywords are fields of the spec, such as `taints`."""
    resources = {"cpu": cpu, "memory": memory, "pods": str(pods)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": spec,
        "status": {
            "capacity": resources,
            "allocatable": dict(resources),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(
    name: str,
    *,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    cpu: str = "100m",
    memory: str = "128Mi",
    **spec: Any,
) -> Json:
    """A pod for our scheduler. Further keywords are fields of the spec, such as `nodeSelector`."""
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": dict(labels or {}), "annotations": dict(annotations or {})},
        "spec": {"schedulerName": keys.SCHEDULER_NAME, "containers": [container], **spec},
    }


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def condition(pod: Json, kind: str = "PodScheduled") -> Json:
    """Empty if the pod has no condition of that type."""
    return next((found for found in pod["status"].get("conditions", ()) if found["type"] == kind), {})


def gang_annotations(
    group: str, members: int, *, cpu: str, memory: str = "128Mi", parameters: str = ""
) -> dict[str, str]:
    """For each pod of a gang with this one group."""
    groups = [{"name": group, "minMember": members, "minResource": {"cpu": cpu, "memory": memory}}]
    annotations = {keys.TASK_GROUP_NAME: group, keys.TASK_GROUPS: json.dumps(groups)}
    return annotations | ({keys.GANG_PARAMETERS: parameters} if parameters else {})


def is_placeholder(pod: Json) -> bool:
    return gangs.is_placeholder(pod["metadata"].get("annotations", {}))


def node_of(pod: Json) -> str:
    """Empty while the pod is unbound."""
    return str(pod["spec"].get("nodeName", ""))

"""Manifests as users write them: they name no scheduler, so the webhook has to."""

from yk_shim.model import keys
from yk_shim.sandbox import objects


def pod(name, *, queue=None, app=None, cpu="1", labels=None, namespace="team", **details):
    stated = {keys.QUEUE: queue and f"root.{queue}", keys.APP_ID: app or name}
    manifest = objects.pod(name, cpu=cpu, labels={k: v for k, v in stated.items() if v} | (labels or {}), **details)
    manifest["metadata"]["namespace"] = namespace
    if "schedulerName" not in details:
        del manifest["spec"]["schedulerName"]
    return manifest


def workload(kind, template, **spec):
    metadata = template["metadata"]
    inner = {"metadata": {key: metadata[key] for key in ("labels", "annotations")}, "spec": template["spec"]}
    spec = {"template": inner, **spec}
    return {
        "apiVersion": {"Job": "batch/v1", "CronJob": "batch/v1", "ReplicationController": "v1"}.get(kind, "apps/v1"),
        "kind": kind,
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        "spec": {"schedule": "@daily", "jobTemplate": {"spec": spec}} if kind == "CronJob" else spec,
    }


def stored(manifest, node=None, owner=None, created="2026-01-01T00:00:00Z"):
    """As `kubectl get` prints a pod. `owner` is a kind and a name."""
    metadata = manifest["metadata"] | {"uid": f"uid-{manifest['metadata']['name']}", "creationTimestamp": created}
    if owner:
        metadata["ownerReferences"] = [{"kind": owner[0], "name": owner[1], "uid": owner[1], "controller": True}]
    spec = {"schedulerName": keys.SCHEDULER_NAME, **manifest["spec"], **({"nodeName": node} if node else {})}
    return manifest | {"metadata": metadata, "spec": spec, "status": {"phase": "Running" if node else "Pending"}}


def other(api_version, kind, name, annotations=None, namespace="team", **fields):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def priority_class(name, value, **fields):
    return other("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def config_map(entries, name="yunikorn-configs"):
    return other("v1", "ConfigMap", name, namespace="yunikorn", data=entries)

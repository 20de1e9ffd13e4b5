"""Asking the webhook's own reviews what they would do to a workload's pods."""

from collections.abc import Iterable, Sequence
from typing import Any

import jsonpatch
import msgspec
from msgspec.structs import replace

from admission.mutate import mutate
from admission.review import Decision, Request, Requester, ReviewError
from admission.scope import Scope
from admission.templates import POD
from admission.validate import validate
from yk_shim.model.objects import Pod
from yk_shim.sim.defaults import RefusedError
from yk_shim.sim.run import Circumstances, Review
from yk_shim.sim.workloads import Workload


def reviewer(user: str | None = None, groups: Sequence[str] = ()) -> Review:
    """With no user, the pods belong to the one that their manifest names."""
    requester = Requester(user, tuple(dict.fromkeys((*groups, "system:authenticated")))) if user else None

    def creation(namespace: str, pod: object) -> Request:
        return Request("", POD, "CREATE", namespace, object=msgspec.Raw(msgspec.json.encode(pod)), user_info=requester)

    def review(workload: Workload, pod: Pod, known: Circumstances) -> tuple[Pod, Iterable[str]]:
        scope = Scope(known.settings, known.own_namespace, known.namespaces, known.protected_classes)
        spec = workload.spec | {"priorityClassName": pod.spec.priority_class_name}
        written: Any = {"metadata": msgspec.to_builtins(pod.metadata), "spec": spec}
        try:
            mutation = _passed(mutate(creation(workload.namespace, written), scope))
            written = jsonpatch.apply_patch(written, list(mutation.patch))
            validation = _passed(validate(creation(workload.namespace, written), scope))
        except ReviewError as error:
            raise RefusedError(f"the webhook cannot read it: {error}") from error
        labels, annotations = (written["metadata"].get(name, {}) for name in ("labels", "annotations"))
        metadata = replace(pod.metadata, labels=labels, annotations=annotations)
        admitted = Pod(metadata, replace(pod.spec, scheduler_name=written["spec"].get("schedulerName", "")))
        return admitted, (f"the webhook warns: {each}" for each in (*mutation.warnings, *validation.warnings))

    return review


def _passed(decision: Decision) -> Decision:
    if decision.denial:
        raise RefusedError(f"the webhook denies it: {decision.denial}")
    return decision

"""Asking the webhook's own reviews about a pod, or a template of pods, as the API server would on creation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jsonpatch
import msgspec

from admission.gangs import find_mistakes
from admission.mutate import mutate
from admission.review import Kind, Request
from admission.scope import Scope, annotation_problems
from admission.templates import POD
from admission.validate import validate
from yk_shim.cli.check.report import Note
from yk_shim.model import keys
from yk_shim.model.metadata import Conflict
from yk_shim.model.policy import Verdict, namespace_policy_problem

Strings = Mapping[str, str]


@dataclass(frozen=True)
class Judgement:
    """`labels` include those that the webhook adds. For a pod that is not ours, only `notes` is set besides."""

    labels: Strings
    ours: bool = False
    app_id: str | None = None
    queue: str | None = None
    verdict: Verdict = "ok"
    conflicts: tuple[Conflict, ...] = ()
    notes: tuple[Note, ...] = ()


def api_version_of(kind: Kind) -> str:
    """`kind` is one that the webhook reviews."""
    return f"{kind.group}/v1".removeprefix("/")


def judge(
    namespace: str,
    labels: Strings,
    annotations: Strings,
    scheduler_name: str,
    scope: Scope,
    spec: Callable[[], object] = dict,
) -> Judgement:
    """The requests name no requester, so the webhook looks at the form of `user.info`, but not at who may set it."""
    pod = {"metadata": {"labels": labels, "annotations": annotations}, "spec": {"schedulerName": scheduler_name}}
    mutation = mutate(_creation(namespace, pod), scope)
    if mutation.denial and keys.USER_INFO in annotations:
        # The API server would stop here. Go on, so that one fault does not hide the next.
        rest = {key: value for key, value in annotations.items() if key != keys.USER_INFO}
        judgement = judge(namespace, labels, rest, scheduler_name, scope, spec)
        return replace(judgement, notes=(Note("reject", mutation.denial), *judgement.notes))
    of_namespace = scope.namespace_problems(namespace)  # Reported once, on the Namespace.
    notes = tuple(Note("warn", warning) for warning in mutation.warnings if warning not in of_namespace)
    notes += (Note("reject", mutation.denial),) if mutation.denial else ()
    pod = jsonpatch.apply_patch(pod, list(mutation.patch))
    decision = validate(_creation(namespace, pod), scope)
    final_labels: Any = pod["metadata"]["labels"]
    if decision.verdict is None:
        return Judgement(labels, notes=notes)
    metadata, _ = scope.settings.metadata_policy.judge(final_labels, annotations)
    # A label that the webhook copied agrees with the winner, and is not in the user's file.
    conflicts = tuple(
        Conflict(each.field, tuple(s for s in each.sources if s.kind == "annotation" or labels.get(s.key)))
        for each in decision.conflicts
    )
    notes += tuple(gang_notes(annotations, spec, scope))
    return Judgement(final_labels, True, metadata.app_id, metadata.queue, decision.verdict, conflicts, notes)


def gang_notes(annotations: Strings, spec: Callable[[], object], scope: Scope) -> list[Note]:
    """Of a pod that is ours. `spec` gives its spec as plain data."""
    mistakes = find_mistakes(annotations, spec, scope.settings)
    refusals = [Note("reject", mistakes.denial)] if mistakes.denial else []
    return refusals + [Note("warn", warning) for warning in mistakes.warnings]


def _creation(namespace: str, pod: object) -> Request:
    content = msgspec.Raw(msgspec.json.encode(pod))
    return Request(uid="", kind=POD, operation="CREATE", namespace=namespace, object=content)


def namespace_problems(name: str, annotations: Strings) -> list[str]:
    policy_problem = namespace_policy_problem(name, annotations)
    return [*annotation_problems(name, annotations), *([policy_problem] if policy_problem else [])]


def describe_policy(scope: Scope, origins: list[str]) -> str:
    """One line on what the verdicts assume. `origins` names what changed the default settings."""
    own = sum(keys.METADATA_POLICY in annotations for annotations in scope.namespaces.values())
    exceptions = f"; {own} namespace{' has its' if own == 1 else 's have their'} own" if own else ""
    return f"{scope.settings.metadata_policy.mode} (settings from {', '.join(origins) or 'the defaults'}{exceptions})"

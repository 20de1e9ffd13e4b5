"""The review behind /mutate: send a new pod to our scheduler and complete its labels. Pure and idempotent."""

from admission.patches import add, add_labels
from admission.review import Decision, Request
from admission.scope import Scope
from admission.templates import POD, Template, TemplateMeta, read_template
from yk_shim.config.settings import Settings
from yk_shim.model import keys
from yk_shim.model.app_ids import generate_app_id
from yk_shim.model.metadata import resolve_metadata


def mutate(request: Request, scope: Scope) -> Decision:
    """Raises ReviewError for an object that is not of its kind."""
    # A stored pod's scheduler name is frozen: patching it would block every update of that pod.
    if request.kind != POD or request.operation != "CREATE" or request.sub_resource:
        return Decision()
    pod = read_template(POD, request.object)
    if not scope.takes_over(request.namespace, pod):
        return Decision()
    patch = []
    if pod.spec.scheduler_name != keys.SCHEDULER_NAME:
        patch.append(add(keys.SCHEDULER_NAME, "spec", "schedulerName"))
    if scope.labels_pods_in(request.namespace):
        patch += add_labels(pod, _missing_labels(pod, request.namespace, scope.settings))
    return Decision(patch=tuple(patch))


def _missing_labels(pod: Template, namespace: str, settings: Settings) -> dict[str, str]:
    labels, metadata = pod.labels, pod.metadata or TemplateMeta()
    wanted = {keys.LEGACY_APP_ID: labels.get(keys.APP_ID)}
    if resolve_metadata(labels, pod.annotations).app_id is None:
        generated = generate_app_id(namespace, unique=settings.unique_app_ids, uid=metadata.uid)
        wanted = {keys.APP_ID: generated, keys.LEGACY_APP_ID: generated}
    if not settings.ignore_legacy_queue:
        wanted[keys.LEGACY_QUEUE] = labels.get(keys.QUEUE)
    # An empty label counts as absent, unless the pod has an owner: its selector may match on the empty value.
    taken = {key for key in wanted if labels.get(key) or (key in labels and metadata.owner_references)}
    return {key: value for key, value in wanted.items() if value and key not in taken}

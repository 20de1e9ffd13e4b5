"""Which pods the webhook takes over and labels: the namespace filters and their annotations."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from admission.templates import Template
from yk_shim.config.patterns import Patterns
from yk_shim.config.settings import Settings
from yk_shim.model import keys

ENABLE_ANNOTATION = "yunikorn.apache.org/namespace.enableYuniKorn"
LABEL_ANNOTATION = "yunikorn.apache.org/namespace.generateAppId"


@dataclass(frozen=True, slots=True)
class Scope:
    """All that a review knows besides its request. A namespace that is not in `namespaces` has no annotations."""

    settings: Settings
    own_namespace: str
    namespaces: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def annotations_of(self, namespace: str) -> Mapping[str, str]:
        return self.namespaces.get(namespace, {})

    def takes_over(self, namespace: str, pod: Template) -> bool:
        """Whether such a pod is sent to our scheduler when it is created."""
        # Our own pods must start while the scheduler is down. Elsewhere the label is no way out.
        if namespace == self.own_namespace and pod.labels.get("app") == "yunikorn":
            return False
        if keys.MIRROR_POD in pod.annotations:
            return False
        settings = self.settings
        return self._selects(namespace, ENABLE_ANNOTATION, settings.process_namespaces, settings.bypass_namespaces)

    def labels_pods_in(self, namespace: str) -> bool:
        settings = self.settings
        return self._selects(namespace, LABEL_ANNOTATION, settings.label_namespaces, settings.no_label_namespaces)

    def _selects(self, namespace: str, annotation: str, included: Patterns, excluded: Patterns) -> bool:
        stated = self.annotations_of(namespace).get(annotation)
        if stated is not None:
            return stated == "true"
        return (not included or included.match(namespace)) and not excluded.match(namespace)

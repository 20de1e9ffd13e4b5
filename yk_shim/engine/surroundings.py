"""What a pod is judged against, besides queues and nodes: settings, namespaces and claims."""

from collections.abc import Hashable, Mapping

from yk_shim.config.settings import Settings
from yk_shim.fit.unsupported import malformed_selector, unsupported_constraints
from yk_shim.fit.volumes.catalog import Catalog
from yk_shim.model import keys
from yk_shim.model.metadata import Metadata
from yk_shim.model.objects import Namespace, Pod
from yk_shim.model.policy import Verdict
from yk_shim.model.reasons import Held

POD_CHANGE = "pod change"
# `Volumes` knows which change, and has the pod judged again.
STORAGE_CHANGE = "storage change"


class Surroundings:
    def __init__(self, storage: Catalog) -> None:
        self.settings = Settings()
        self.namespaces: dict[str, Namespace] = {}
        self._storage = storage

    def annotations_of(self, namespace: str) -> Mapping[str, str]:
        return self.namespaces[namespace].metadata.annotations if namespace in self.namespaces else {}

    def judge(self, pod: Pod) -> tuple[Metadata, Verdict]:
        metadata = pod.metadata
        policy = self.settings.metadata_policy
        return policy.judge(metadata.labels, metadata.annotations, self.annotations_of(metadata.namespace))

    def obstacle(self, pod: Pod) -> tuple[Hashable, Held] | None:
        """What keeps a consistent pod out of the backlog, and the topic of the change that could remove it."""
        if pod.uses_storage and (fault := self._storage.obstacle(pod)):
            return STORAGE_CHANGE, Held(fault)
        unsupported = list(unsupported_constraints(pod))
        if is_gang(pod) and _is_hard(pod):
            unsupported.append("gang scheduling in the style Hard")
        if unsupported:
            return POD_CHANGE, _not_supported(" and ".join(unsupported))
        if malformed := malformed_selector(pod):
            return POD_CHANGE, Held(malformed)
        return None


def is_gang(pod: Pod) -> bool:
    return bool(pod.metadata.annotations.get(keys.TASK_GROUPS))


def _is_hard(pod: Pod) -> bool:
    return "gangschedulingstyle=hard" in pod.metadata.annotations.get(keys.GANG_PARAMETERS, "").lower().split()


def _not_supported(what: str) -> Held:
    return Held(f"not supported yet: {what}; remove that, or give the pod to another scheduler")

"""The kinds of object that a simulation is made of."""

from typing import NamedTuple

from yk_shim.flink import resources, workload
from yk_shim.model import storage
from yk_shim.model.objects import DisruptionBudget, KubeObject, Namespace, Node, Pod, PriorityClass


class RankedClass(PriorityClass, frozen=True):
    """With what the API server copies into a new pod. The engine reads only the copy."""

    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str
    struct: type[KubeObject]
    namespaced: bool = False
    # A custom resource, which a cluster need not have.
    optional: bool = False

    @property
    def path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}/{self.plural}"


_STORAGE = "storage.k8s.io/v1"
# Each comes after those that it refers to.
KINDS = (
    Kind("v1", "Namespace", "namespaces", Namespace),
    Kind("v1", "Node", "nodes", Node),
    Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", RankedClass),
    Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", DisruptionBudget, namespaced=True),
    Kind(_STORAGE, "StorageClass", "storageclasses", storage.StorageClass),
    Kind(_STORAGE, "CSIDriver", "csidrivers", storage.CsiDriver),
    Kind(_STORAGE, "CSINode", "csinodes", storage.CsiNode),
    Kind(_STORAGE, "CSIStorageCapacity", "csistoragecapacities", storage.StorageCapacity, namespaced=True),
    Kind("v1", "PersistentVolume", "persistentvolumes", storage.PersistentVolume),
    Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", storage.Claim, namespaced=True),
    Kind(_STORAGE, "VolumeAttachment", "volumeattachments", storage.VolumeAttachment),
    Kind(workload.API_VERSION, workload.KIND, "flinkworkloads", workload.FlinkWorkload, namespaced=True, optional=True),
    *(
        Kind(kind.api_version, str(name), f"{name.lower()}s", kind, namespaced=True, optional=True)
        for name, kind in resources.KINDS.items()
    ),
    Kind("v1", "Pod", "pods", Pod, namespaced=True),
)
BY_STRUCT = {kind.struct: kind for kind in KINDS}

# A namespace, empty for a kind that has none, and a name.
Key = tuple[str, str]


def key_of(found: KubeObject) -> Key:
    return found.metadata.namespace, found.metadata.name


def title_of(found: KubeObject) -> str:
    return f"{BY_STRUCT[type(found)].name} {'/'.join(filter(None, key_of(found)))}"

"""What the generated objects are made of."""

import random

HOST, NAMESPACE_NAME = "kubernetes.io/hostname", "kubernetes.io/metadata.name"
ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
OLD_ZONE, OLD_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"
EBS, GCE, EBS_ZONE = "ebs.csi.aws.com", "pd.csi.storage.gke.io", "topology.ebs.csi.aws.com/zone"
MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"
GPU, HUGE_PAGES = "example.com/gpu", "hugepages-2Mi"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ENDING = "2027-01-01T00:00:00Z"

NAMESPACES = ("shop", "bank", "lab")
# The share of nodes that have the label, and its values.
NODE_LABELS = {
    ZONE: (0.85, ["a", "b", "c"]),
    OLD_ZONE: (0.15, ["a", "b"]),
    EBS_ZONE: (0.6, ["a", "b"]),
    REGION: (0.6, ["north", "south"]),
    "rack": (0.8, ["r1", "r2", "r3", "r4", ""]),
    "generation": (0.8, ["1", "2", "03", "10", "new"]),
}
POD_LABELS = {"role": ["web", "db", "cache", "batch"], "tier": ["front", "back"], "version": ["v1", "v2"]}
TAINTS = [
    {"key": "dedicated", "value": "ml", "effect": "NoSchedule"},
    {"key": "dedicated", "value": "etl", "effect": "NoExecute"},
    {"key": "draining", "effect": "NoSchedule"},
    {"key": "spot", "value": "yes", "effect": "PreferNoSchedule"},
]
RUNTIME_CLASS, OVERHEAD = "sandboxed", {"cpu": "750m", "memory": "512Mi"}

# For each kind, its API version and the name of its collection. An object refers by uid only to earlier kinds.
KINDS = {
    "Namespace": ("v1", "namespaces"),
    "Node": ("v1", "nodes"),
    "Pod": ("v1", "pods"),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims"),
    "PersistentVolume": ("v1", "persistentvolumes"),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses"),
    "CSIDriver": ("storage.k8s.io/v1", "csidrivers"),
    "CSINode": ("storage.k8s.io/v1", "csinodes"),
    "CSIStorageCapacity": ("storage.k8s.io/v1", "csistoragecapacities"),
    "VolumeAttachment": ("storage.k8s.io/v1", "volumeattachments"),
}


def manifest(kind, name, *, namespace=None, labels=None, annotations=None, **fields):
    metadata = {"name": name, "uid": f"uid-of-{kind}-{name}", "labels": labels or {}, "annotations": annotations or {}}
    if namespace:
        metadata["namespace"] = namespace
    return {"apiVersion": KINDS[kind][0], "kind": kind, "metadata": metadata, **fields}


class Dice(random.Random):
    def chance(self, share):
        return self.random() < share

    def maybe(self, share, **fields):
        return fields if self.chance(share) else {}

    def some(self, items, fewest, most):
        return self.sample(list(items), self.randint(fewest, min(most, len(items))))

    def namespace(self):
        return self.choices(NAMESPACES, (6, 2, 1))[0]

    def requirement(self, key, values):
        operator = self.choice(["In", "In", "In", "NotIn", "Exists", "DoesNotExist"])
        listed = {"values": self.some(values, 1, 2)} if operator in ("In", "NotIn") else {}
        return {"key": key, "operator": operator, **listed}

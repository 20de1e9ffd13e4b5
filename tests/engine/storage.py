"""Builders of storage objects, and a pretend volume controller for `Cluster`."""

import copy

from yk_shim.model.effects import SelectNode
from yk_shim.model.events import VolumeWriteFailed
from yk_shim.model.storage import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    Claim,
    CsiDriver,
    CsiNode,
    PersistentVolume,
    StorageCapacity,
    StorageClass,
    VolumeAttachment,
)

DRIVER = "csi.example.com"
HOST = "kubernetes.io/hostname"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


def mounts(*claims):
    return [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": name}} for n, name in enumerate(claims)]


def within(key, *values):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    return {"required": {"nodeSelectorTerms": [term]}}


class Storage:
    """With `lands` off, the engine's writes wait in `in_flight`. With `binds` off, the controller stands still."""

    def __init__(self, cluster):
        self._cluster = cluster
        self.claims, self.volumes = cluster.objects[Claim], cluster.objects[PersistentVolume]
        self.lands = self.binds = True
        self.in_flight = []

    def storage_class(self, name="local", provisioner=NO_PROVISIONER, mode="WaitForFirstConsumer", **more):
        manifest = {"metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": mode, **more}
        self._cluster.put(StorageClass, manifest)

    def claim(self, name, size="1Gi", of="local", *, metadata=None, phase="Pending", **spec):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
        metadata = {"name": name, "namespace": "team", "annotations": {}, **copy.deepcopy(metadata or {})}
        manifest = {"metadata": metadata, "spec": {"storageClassName": of, **spec}, "status": {"phase": phase}}
        self._cluster.put(Claim, manifest)

    def volume(self, name, size="1Gi", of="local", *, on=None, metadata=None, phase="Available", **spec):
        spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "storageClassName": of, **spec}
        spec |= {"nodeAffinity": within(HOST, on)} if on else {}
        metadata = {"name": name, "annotations": {}, **copy.deepcopy(metadata or {})}
        self._cluster.put(PersistentVolume, {"metadata": metadata, "spec": spec, "status": {"phase": phase}})

    def bound(self, name, *, modes=("ReadWriteOnce",), **details):
        """A claim, and its volume pv-NAME. Further keywords are those of `volume`."""
        source = {"csi": {"driver": DRIVER, "volumeHandle": name}, "claimRef": {"namespace": "team", "name": name}}
        self.volume(f"pv-{name}", phase="Bound", **source | details)
        done = {"annotations": {BIND_COMPLETED: "yes"}}
        self.claim(name, metadata=done, phase="Bound", volumeName=f"pv-{name}", accessModes=list(modes))

    def limit(self, node, count, driver=DRIVER, annotations=None):
        spec = {"drivers": [{"name": driver, "allocatable": {"count": count}}]}
        self._cluster.put(CsiNode, {"metadata": {"name": node, "annotations": annotations or {}}, "spec": spec})

    def attach(self, volume, node):
        spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume}}
        self._cluster.put(VolumeAttachment, {"metadata": {"name": f"{volume}-{node}"}, "spec": spec})

    def track_capacity(self, tracked=True):
        self._cluster.put(CsiDriver, {"metadata": {"name": DRIVER}, "spec": {"storageCapacity": tracked}})

    def capacity(self, node, size, of="fast", **more):
        manifest = {"storageClassName": of, "nodeTopology": {"matchLabels": {HOST: node}}, "capacity": size, **more}
        self._cluster.put(StorageCapacity, {"metadata": {"name": node, "namespace": "csi"}, **manifest})

    def selected_node(self, claim):
        return self.claims[claim]["metadata"]["annotations"].get(SELECTED_NODE)

    def volume_of(self, claim):
        return self.claims[claim]["spec"].get("volumeName")

    def provision(self, name, on=None):
        """What a provisioner does for a claim with a selected node."""
        claim = self.claims[name]
        ref = {"namespace": "team", "name": name, "uid": claim["metadata"]["uid"]}
        csi = {"driver": DRIVER, "volumeHandle": ref["uid"]}
        size, of = claim["spec"]["resources"]["requests"]["storage"], claim["spec"]["storageClassName"]
        self.volume(f"pv-{ref['uid']}", size, of, on=on or self.selected_node(name), claimRef=ref, csi=csi)
        self.catch_up()

    def give_up(self, name):
        """What a provisioner does when the node will not do."""
        del self.claims[name]["metadata"]["annotations"][SELECTED_NODE]
        self._cluster.put(Claim, self.claims[name])

    def refuse(self, message):
        self._cluster.send(VolumeWriteFailed(self.in_flight.pop(0), message))

    def catch_up(self):
        """Let the writes land, and the controller do its work."""
        while self.in_flight:
            self._write(self.in_flight.pop(0))
        self._bind_claims()
        self._cluster.settle()

    def apply(self, write):
        if not self.lands:
            self.in_flight.append(write)
            return
        self._write(write)
        if self.binds:
            self._bind_claims()

    def _write(self, write):
        kind, name = (Claim, write.claim.name) if isinstance(write, SelectNode) else (PersistentVolume, write.volume)
        stored = self._cluster.objects[kind].get(name)
        if stored is None or stored["metadata"]["resourceVersion"] != write.version:
            return
        if kind is Claim:
            stored["metadata"]["annotations"][SELECTED_NODE] = write.node
        else:
            assert stored["spec"].get("claimRef", {}).get("name", write.claim.name) == write.claim.name
            stored["spec"]["claimRef"] = {"namespace": "team", "name": write.claim.name, "uid": write.claim.uid}
            stored["metadata"]["annotations"] |= {} if write.by_user else {BOUND_BY_CONTROLLER: "yes"}
        self._cluster.changed(kind, stored)

    def _bind_claims(self):
        for name, volume in self.volumes.items():
            ref = volume["spec"].get("claimRef", {})
            claim = self.claims.get(ref.get("name"))
            if claim and claim["metadata"]["uid"] == ref.get("uid") and not claim["spec"].get("volumeName"):
                claim["spec"]["volumeName"] = name
                claim["metadata"]["annotations"][BIND_COMPLETED] = "yes"
                claim["status"]["phase"] = volume["status"]["phase"] = "Bound"
                self._cluster.changed(PersistentVolume, volume)
                self._cluster.changed(Claim, claim)

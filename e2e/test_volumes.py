"""Binding claims through the real volume controller, with the chart's service account."""

import pytest

from yk_shim.kube.errors import ApiError
from yk_shim.model.storage import BOUND_BY_CONTROLLER, SELECTED_NODE, STORAGE_KINDS, PersistentVolume, StorageClass
from yk_shim.sandbox.objects import condition, pod
from yk_shim.sandbox.waiting import wait_until

DRIVER, HOST = "csi.example.com", "kubernetes.io/hostname"
VOLUMES, CLASSES = STORAGE_KINDS[PersistentVolume], STORAGE_KINDS[StorageClass]
STORAGE = "/apis/storage.k8s.io/v1"
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"


class Storage:
    """The test plays the administrator and the provisioner."""

    def __init__(self, api, namespace):
        self._api, self._namespace = api, namespace
        self._claims = f"/api/v1/namespaces/{namespace.name}/persistentvolumeclaims"
        self._made = []

    def create(self, path, name, **body):
        self._made.append(f"{path}/{name}")
        return self._api.create(path, {"metadata": {"name": name}, **body})

    def storage_class(self, name, provisioner):
        self.create(CLASSES, name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")

    def volume(self, name, of, node, size="1Gi", **spec):
        term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
        spec |= {"storageClassName": of, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]}
        spec |= {"csi": {"driver": DRIVER, "volumeHandle": name}}
        self.create(VOLUMES, name, spec=spec | {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})

    def pod_with_claim(self, name, of):
        self.create(self._claims, name, spec=claim_spec(of))
        self._namespace.create(pod(name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}]))

    def claim(self, name):
        return self._api.get(f"{self._claims}/{name}")

    def wait_selected(self, name):
        return wait_until(lambda: self.claim(name)["metadata"].get("annotations", {}).get(SELECTED_NODE), "a node")

    def give_up(self, name):
        self._api.patch(f"{self._claims}/{name}", {"metadata": {"annotations": {SELECTED_NODE: None}}})

    def provision(self, name):
        claim = self.claim(name)
        ref = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
        self.volume(f"pvc-{ref['uid']}", claim["spec"]["storageClassName"], self.wait_selected(name), claimRef=ref)

    def clear(self):
        """No controller that would remove the finalizers runs here."""
        for path in [*self._made, *(f"{self._claims}/{c['metadata']['name']}" for c in self._ephemeral())]:
            self._api.patch(path, {"metadata": {"finalizers": None}})
            self._api.delete(path)

    def _ephemeral(self):
        return [claim for claim in self._api.list_all(self._claims) if claim["metadata"].get("ownerReferences")]


def claim_spec(of):
    return {"storageClassName": of, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


@pytest.fixture
def release(install):
    return install("embedAdmissionController=false")


@pytest.fixture
def storage(release, api, namespace, add_node, controllers):
    add_node("a")
    add_node("b")
    storage = Storage(api, namespace)
    yield storage
    controllers.kill()
    storage.clear()


def test_claims_are_bound_to_the_volumes_that_the_scheduler_chose(storage, namespace, api):
    storage.storage_class("local", "kubernetes.io/no-provisioner")
    storage.volume("tiny", "local", "a", "1Mi")
    storage.volume("disk-b", "local", "b")
    storage.pod_with_claim("data", "local")
    assert namespace.wait_bound("data")["spec"]["nodeName"] == "b"
    claim = storage.claim("data")
    assert claim["spec"]["volumeName"] == "disk-b"
    volume = api.get(f"{VOLUMES}/disk-b")
    assert volume["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]
    assert volume["metadata"]["annotations"][BOUND_BY_CONTROLLER] == "yes"

    ephemeral = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("local")}}}
    namespace.create(pod("job", volumes=[ephemeral]))
    assert "2 with no volume to bind or provision" in namespace.wait_unscheduled("job", "Unschedulable")["message"]
    storage.volume("disk-a", "local", "a")
    assert namespace.wait_bound("job")["spec"]["nodeName"] == "a"
    assert storage.claim("job-scratch")["spec"]["volumeName"] == "disk-a"


def test_provisioning_follows_capacity_and_survives_a_failure(storage, namespace, release):
    storage.create(f"{STORAGE}/csidrivers", DRIVER, spec={"storageCapacity": True})
    storage.storage_class("fast", DRIVER)
    release.scheduler.kill()  # Watches have no common order: only a start makes sure that the driver is known.
    storage.pod_with_claim("data", "fast")
    release.start()
    assert "2 without enough free storage" in namespace.wait_unscheduled("data", "Unschedulable")["message"]

    def offer(node):
        path, where = f"{STORAGE}/namespaces/{namespace.name}/csistoragecapacities", {"matchLabels": {HOST: node}}
        storage.create(path, node, storageClassName="fast", capacity="5Gi", nodeTopology=where)

    offer("b")
    assert storage.wait_selected("data") == "b"
    storage.give_up("data")
    assert "selected node removed" in namespace.wait_event("data", "PodVolumesBindFailure")["note"]
    assert storage.wait_selected("data") == "b"
    namespace.wait_for("data", lambda waiting: "has room on node b" in condition(waiting)["message"], "placed")
    storage.provision("data")
    assert namespace.wait_bound("data")["spec"]["nodeName"] == "b"


def test_a_write_that_a_policy_denies_costs_only_that_pod(storage, namespace, api):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]}
    denial = {
        "expression": "object.metadata.name != 'frozen' || !has(object.metadata.annotations)",
        "message": "no way",
    }
    storage.create(
        f"{POLICIES}ies", "frozen", spec={"matchConstraints": {"resourceRules": [rule]}, "validations": [denial]}
    )
    storage.create(f"{POLICIES}ybindings", "frozen", spec={"policyName": "frozen", "validationActions": ["Deny"]})
    claims = f"/api/v1/namespaces/{namespace.name}/persistentvolumeclaims"
    storage.create(claims, "frozen", spec=claim_spec("fast"))
    namespace.create(pod("frozen", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "frozen"}}]))

    def is_denied():
        annotated = storage.claim("frozen")
        annotated["metadata"]["annotations"] = {"a": "b"}
        try:
            api.send("PUT", f"{claims}/frozen", annotated, params={"dryRun": "All"})
        except ApiError as error:
            return "no way" in error.message
        return False

    wait_until(is_denied, "the policy to take effect")
    storage.storage_class("fast", DRIVER)
    storage.pod_with_claim("data", "fast")
    assert "no way" in namespace.wait_event("frozen", "PodVolumesBindFailure")["note"]
    storage.provision("data")
    namespace.wait_bound("data")

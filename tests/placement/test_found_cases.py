"""Cases in which the differential test found kube-scheduler, the engine or a plain reading of the rules at odds."""

import pytest

from tests.engine.cluster import Cluster
from tests.engine.storage import mounts
from tests.placement.vocabulary import EBS, EBS_ZONE, HOST, MIGRATED, OLD_ZONE, REQUIRED, ZONE


@pytest.fixture
def cluster():
    return Cluster()


def test_a_node_that_fails_for_a_disk_and_for_a_claim_is_counted_under_the_disk(cluster):
    cluster.node("a")
    cluster.node("b")
    cluster.storage.bound("mine", modes=["ReadWriteOncePod"])
    volumes = [*mounts("mine"), {"name": "disk", "gcePersistentDisk": {"pdName": "one"}}]
    cluster.pods("p", 2, volumes=volumes)
    assert cluster.why("p-1")[1] == (
        "0/2 nodes are available: 1 where another pod uses one of the pod's disks, "
        "1 ruled out while another pod uses the pod's ReadWriteOncePod claim"
    )


@pytest.mark.parametrize(
    ("operator", "volume_labels", "node_labels", "fits"),
    [
        ("Exists", {}, {ZONE: "a"}, True),
        ("Exists", {}, {EBS_ZONE: "a"}, False),
        ("DoesNotExist", {}, {ZONE: "a"}, False),
        ("Exists", {OLD_ZONE: "a"}, {ZONE: "a"}, True),
        ("Exists", {ZONE: "a"}, {ZONE: "a"}, False),
        ("Exists", {ZONE: "a"}, {ZONE: "a", EBS_ZONE: "a"}, True),
    ],
)
def test_migration_keeps_a_zone_requirement_that_names_no_zone(cluster, operator, volume_labels, node_labels, fits):
    cluster.node("a", labels=node_labels)
    cluster.storage.limit("a", None, EBS, {MIGRATED: "kubernetes.io/aws-ebs"})
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": operator}]}]}}
    disk = {"csi": None, "awsElasticBlockStore": {"volumeID": "vol-1"}}
    cluster.storage.bound("old", nodeAffinity=affinity, metadata={"labels": volume_labels}, **disk)
    cluster.pod("p", volumes=mounts("old"))
    assert bool(cluster.running()) == fits


@pytest.mark.parametrize(("kind", "fits"), [("podAffinity", False), ("podAntiAffinity", True)])
def test_a_namespace_selector_that_only_excludes_does_exclude(cluster, kind, fits):
    """kube-scheduler 1.34 gives the opposite answers: https://github.com/kubernetes/kubernetes/issues/141526"""
    cluster.node()
    cluster.namespace("shop", labels={"stage": "live"})
    cluster.pod("web", namespace="shop", labels={"role": "web"})
    term = {
        "topologyKey": HOST,
        "labelSelector": {"matchLabels": {"role": "web"}},
        "namespaceSelector": {"matchExpressions": [{"key": "stage", "operator": "NotIn", "values": ["live"]}]},
    }
    cluster.pod("p", affinity={kind: {REQUIRED: [term]}})
    assert bool(cluster.node_of("p")) == fits


def test_a_placed_pods_foreign_ephemeral_claim_costs_other_pods_nothing(cluster):
    """kube-scheduler fails every pod that has a volume and reaches that node's volume limit check."""
    cluster.node("a")
    cluster.storage.limit("a", 5)
    cluster.storage.bound("odd-scratch")
    cluster.pod("odd", nodeName="a", volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}])
    cluster.storage.bound("data")
    cluster.pod("p", volumes=mounts("data"))
    assert cluster.node_of("p") == "a"

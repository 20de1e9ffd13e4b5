"""The cluster, the partition, histories, the configuration and the full dump."""

import hashlib
import platform

import pytest
from ruamel.yaml import YAML

from tests.api.client import GI, SECOND, START, Api, P, cores
from tests.engine.cluster import Cluster, document
from yk_shim import __version__
from yk_shim.engine.engine import Engine

QUEUES = """\
partitions:
  - name: default
    queues:
      - name: Batch
        resources: {max: {memory: 1Gi}}
"""


def test_clusters(api):
    api.set({"service.clusterId": "east"})
    (cluster,) = api.get("/ws/v1/clusters")
    assert cluster["rmBuildInformation"][0].pop("arch") in ("amd64", "arm64", platform.machine())
    unknown = {"buildDate": "", "goVersion": "", "coreSHA": "", "siSHA": "", "shimSHA": ""}
    assert cluster == {
        "startTime": START,
        "partition": "default",
        "clusterName": "kubernetes",
        "rmBuildInformation": [{"buildVersion": f"yk-shim {__version__}", "rmId": "east", **unknown}],
    }


def test_partitions(api, cluster):
    cluster.node()
    cluster.pod("done")
    cluster.delete("done")
    cluster.wait(30)
    cluster.pod("runs", cpu="4")
    cluster.pod("waits", cpu="99")
    cluster.pod("lost", queue="root.a b")
    assert api.get("/ws/v1/partitions") == [
        {
            "clusterId": "mycluster",
            "name": "default",
            "capacity": {
                "capacity": {"vcore": 16000, "memory": 64 * GI, "pods": 110},
                "usedCapacity": cores(4),
                "utilization": {"vcore": 25, "memory": 0, "pods": 0},
            },
            "nodeSortingPolicy": {"type": "fair", "resourceWeights": {"vcore": 1, "memory": 1}},
            "preemptionEnabled": True,
            "quotaPreemptionEnabled": False,
            "totalNodes": 1,
            "totalContainers": 1,
            "applications": {"Accepted": 1, "Running": 1, "Completed": 1, "Rejected": 1, "total": 4},
            "state": "Active",
            "lastStateTransitionTime": START,
        }
    ]


def test_histories_have_one_sample_a_minute_for_a_day(api, cluster):
    api.set({"health.checkInterval": "0"})
    assert api.get("/ws/v1/history/apps") == []
    cluster.node()
    cluster.pods("job", 2, app="job")
    for _ in range(3):
        cluster.wait(30)
        api.tick()
    assert api.get("/ws/v1/history/apps") == [{"timestamp": START + 60 * SECOND, "totalApplications": "1"}]
    assert api.get("/ws/v1/history/containers") == [{"timestamp": START + 60 * SECOND, "totalContainers": "2"}]
    for _ in range(1440):
        cluster.now += 60
        api.tick()
    samples = api.get("/ws/v1/history/apps")
    assert (len(samples), samples[0]["timestamp"]) == (1440, START + 150 * SECOND)


def test_the_configuration_as_json_and_as_yaml(api, cluster):
    api.get("/ws/v1/config", Accept="application/json")
    cluster.configure(QUEUES)
    api.set({"log.level": "DEBUG", "queues.yaml": QUEUES})
    checksum = hashlib.sha256(QUEUES.encode()).hexdigest().upper()
    batch = {"Name": "Batch", "Resources": {"Max": {"memory": "1Gi"}}}
    assert api.get("/ws/v1/config", Accept="application/json") == {
        "Partitions": [{"Name": "default", "Queues": [{"Name": "root", "Parent": True, "Queues": [batch]}]}],
        "Checksum": checksum,
        "Extra": {"log.level": "DEBUG"},
        "DeadlockDetectionEnabled": False,
        "DeadlockTimeoutSeconds": 0,
    }
    response = api.http.get("/ws/v1/config", headers={"Accept": "application/json, */*"})
    assert response.content_type == "application/x-yaml; charset=UTF-8"
    batch = {"name": "Batch", "resources": {"max": {"memory": "1Gi"}}}
    assert YAML(typ="safe").load(response.data) == {
        "partitions": [{"name": "default", "queues": [{"name": "root", "parent": True, "queues": [batch]}]}],
        "checksum": checksum,
        "extra": {"log.level": "DEBUG"},
        "deadlockdetectionenabled": False,
        "deadlocktimeoutseconds": 0,
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_valid_document_is_allowed_and_changes_nothing(api, encoding):
    assert api.post("/ws/v1/validate-conf", QUEUES.replace("\n", "\r\n").encode(encoding)) == {"allowed": True}
    assert api.refusal(f"{P}/queue/root.batch") == (404, "Queue not found")


def test_an_invalid_document_gets_all_its_problems(api):
    verdict = api.post("/ws/v1/validate-conf", QUEUES.replace("1Gi", "1.5Gi") + "      - name: a.b\n")
    first, second = verdict["reason"].splitlines()
    assert verdict["allowed"] is False
    assert first.startswith("line 5, queue root.batch: ")
    assert "1536Mi" in first
    assert second.startswith("line 6")
    assert api.post("/ws/v1/validate-conf", b"a: \xe9") == {
        "allowed": False,
        "reason": "the body is not text (at byte 3); save the file as UTF-8",
    }


def test_a_document_that_no_config_map_could_hold_is_refused(api):
    error = api.post("/ws/v1/validate-conf", b"#" * (2**20 + 1), status=413)
    assert error["message"] == "The body is larger than 1 MiB; use yk-shim check"


def test_the_dump_has_what_the_other_routes_have(api, cluster):
    cluster.configure(document())
    cluster.node()
    cluster.pods("job", 2, cpu="9")
    cluster.pod("lost", queue="root.a b")
    cluster.pod("held", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    cluster.wait(60)
    api.tick()
    with api.http.get("/ws/v1/events/stream"):
        dump = api.get("/debug/fullstatedump")
    (held,) = dump.pop("rmDiagnostics")["heldPods"]
    assert held["waitReason"] == {
        "kind": "Other",
        "condition": "SchedulingSkipped",
        "message": "persistent volume claim team/data does not exist; create it",
    }
    assert dump == {
        "timestamp": START + 60 * SECOND,
        "partitions": api.get("/ws/v1/partitions"),
        "applications": api.get(f"{P}/applications/active") + api.get(f"{P}/applications/rejected"),
        "appHistory": api.get("/ws/v1/history/apps"),
        "containerHistory": api.get("/ws/v1/history/containers"),
        "nodes": [{"partitionName": "default", "nodesInfo": api.get(f"{P}/nodes")}],
        "clusterInfo": api.get("/ws/v1/clusters"),
        "queues": [api.get(f"{P}/queues")],
        "logLevel": "info",
        "config": api.get("/ws/v1/config", Accept="application/json"),
        "placementRules": [{"partition": "default", "rules": api.get(f"{P}/placementrules")}],
        "eventStreams": [{"Name": "127.0.0.1", "CreatedAt": "2027-01-15T08:01:00+00:00"}],
    }


@pytest.mark.parametrize("url", ["/ws/v1/partitions", f"{P}/nodes", "/ws/v1/config", "/debug/fullstatedump"])
def test_a_cluster_that_is_not_read_yet_is_not_shown_as_empty(url):
    cluster = Cluster()
    cluster.engine = Engine()
    api = Api(cluster=cluster)
    assert api.refusal(url) == (503, "The scheduler has not read the cluster yet; /readyz says why")

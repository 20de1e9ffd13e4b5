"""Nodes and their use."""

from tests.api.client import GI, MI, START, P, cores


def test_a_node_with_our_pod_and_a_static_one(api, cluster):
    cluster.node(cpu="4", memory="1Gi", pods=10)
    cluster.pod("ours", cpu="3")
    cluster.pod("static", app="", owner="Node", schedulerName="default-scheduler", nodeName="node-1")
    expected = {
        "nodeID": "node-1",
        "hostName": "node-1",
        "rackName": "/rack-default",
        "attributes": {
            "kubernetes.io/hostname": "node-1",
            "si.io/hostname": "node-1",
            "si.io/rackname": "/rack-default",
            "si/instance-type": "",
            "si/node-partition": "[mycluster]default",
        },
        "capacity": {"vcore": 4000, "memory": GI, "pods": 10},
        "allocated": cores(3),
        "occupied": cores(1),
        "available": {"vcore": 0, "memory": 768 * MI, "pods": 8},
        "utilized": {"vcore": 75, "memory": 12, "pods": 10},
        "schedulable": True,
        "isReserved": False,
        "allocations": api.get(f"{P}/application/ours")["allocations"],
        "foreignAllocations": [
            {
                "allocationKey": api.uid("static"),
                "allocationTags": {
                    "foreign": "static",
                    "kubernetes.io/meta/namespace": "team",
                    "kubernetes.io/meta/podName": "static",
                },
                "allocationTime": START,
                "resource": cores(1),
                "priority": "0",
                "nodeId": "node-1",
            }
        ],
    }
    assert api.get(f"{P}/nodes") == [expected]
    assert api.get(f"{P}/node/node-1") == expected


def test_a_node_that_only_a_pod_names_is_not_listed(api, cluster):
    cluster.pod("stray", nodeName="gone")
    assert api.get(f"{P}/nodes") == []
    assert api.refusal(f"{P}/node/gone") == api.refusal(f"{P}/node/never") == (404, "Node not found")


def test_a_reservation_shows_on_the_node_and_the_application(api, cluster):
    cluster.node(cpu="2")
    cluster.pod("small")
    cluster.pod("large", cpu="2")
    cluster.wait(5)
    node, app = api.get(f"{P}/node/node-1"), api.get(f"{P}/application/large")
    assert (node["isReserved"], node["reservations"]) == (True, [api.uid("large")])
    assert (app["hasReserved"], app["reservations"]) == (True, [api.uid("large")])


def test_utilization_buckets(api, cluster):
    for name, cpu in (("empty", None), ("tenth", "1"), ("above", "1100m"), ("overfull", "12")):
        cluster.node(name, cpu="10")
        if cpu:
            cluster.pod(name, cpu=cpu, nodeName=name)
    (reply,) = api.get("/ws/v1/scheduler/node-utilizations")
    assert (reply["clusterId"], reply["partition"]) == ("mycluster", "default")
    assert [each["type"] for each in reply["utilizations"]] == ["memory", "pods", "vcore"]
    assert reply["utilizations"][2]["utilization"] == [
        {"bucketName": "0-10%", "numOfNodes": 2, "nodeNames": ["empty", "tenth"]},
        {"bucketName": "10-20%", "numOfNodes": 1, "nodeNames": ["above"]},
        *({"bucketName": f"{low}-{low + 10}%"} for low in range(20, 90, 10)),
        {"bucketName": "90-100%", "numOfNodes": 1, "nodeNames": ["overfull"]},
    ]

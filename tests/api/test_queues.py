"""Queues, placement rules, and the usage of users and groups."""

import pytest

from tests.api.client import GI, MI, P, cores
from tests.engine.cluster import document, queue

PLAIN = {
    "status": "Active",
    "partition": "",
    "currentPriority": -2147483648,
    "isPriorityFence": False,
    "prioritySorting": True,
    "preemptionEnabled": True,
    "isPreemptionFence": False,
    "preemptionDelay": "30s",
    "quotaPreemptionDelay": "0s",
}


def test_the_tree(api, cluster):
    properties = {"priority.offset": "5", "preemption.policy": "fence", "application.sort.policy": "fair"}
    leaf = queue("a", most={"vcore": 3}, guaranteed={"vcore": 1}, maxapplications=4, properties=properties)
    template = {"maxapplications": 2, "resources": {"max": {"memory": "1Gi"}}}
    cluster.configure(document(leaf, root={"childtemplate": template}))
    cluster.node()
    cluster.pods("job", 2, queue="root.a", cpu="2")
    root = PLAIN | {
        "queuename": "root",
        "childNames": ["root.a"],
        "isLeaf": False,
        "isManaged": True,
        "maxResource": {"vcore": 16000, "memory": 64 * GI, "pods": 110},
        "allocatedResource": cores(2),
        "pendingResource": cores(2),
        "headroom": {"vcore": 14000, "memory": 64 * GI - 128 * MI, "pods": 109},
        "absUsedCapacity": {"vcore": 12, "memory": 0, "pods": 0},
        "template": {"maxApplications": 2, "maxResource": {"memory": GI}},
        "runningApps": 1,
        "currentPriority": 5,
        "sortingPolicy": "fair",
    }
    child = PLAIN | {
        "queuename": "root.a",
        "parent": "root",
        "isLeaf": True,
        "isManaged": True,
        "maxResource": {"vcore": 3000},
        "guaranteedResource": {"vcore": 1000},
        "allocatedResource": cores(2),
        "pendingResource": cores(2),
        "headroom": {"vcore": 1000, "memory": 64 * GI - 128 * MI, "pods": 109},
        "absUsedCapacity": {"vcore": 66},
        "properties": properties,
        "maxRunningApps": 4,
        "runningApps": 1,
        "currentPriority": 5,
        "priorityOffset": 5,
        "sortingPolicy": "fair",
        "isPreemptionFence": True,
    }
    assert api.get(f"{P}/queues") == root | {"partition": "default", "children": [child]}
    assert api.get(f"{P}/queue/root") == root
    assert api.get(f"{P}/queue/root?subtree") == root | {"children": [child]}
    assert api.get(f"{P}/queue/Root.A?subtree=false") == child


def test_dynamic_and_draining_queues(api, cluster):
    cluster.configure(document(queue("old/x")))
    cluster.pod("stays", annotations={"yunikorn.apache.org/queue": "root.old/x"})
    cluster.pod("new")
    cluster.configure(document())
    assert api.get(f"{P}/queue/root.old%252Fx")["status"] == "Draining"
    assert api.get(f"{P}/queue/root.team")["isManaged"] is False


@pytest.mark.parametrize(
    ("typed", "shown"), [("15m", "15m0s"), ("90s", "1m30s"), ("1h", "1h0m0s"), ("1500ms", "1.5s"), ("0.5s", "500ms")]
)
def test_delays_are_written_as_go_writes_them(api, cluster, typed, shown):
    cluster.configure(document(queue("a", properties={"preemption.delay": typed})))
    assert api.get(f"{P}/queue/root.a")["preemptionDelay"] == shown


def test_absurd_requests_leave_the_numbers_readable(api, cluster):
    cluster.pods("huge", 20, memory="7Ei")
    assert api.get(f"{P}/queues")["pendingResource"]["memory"] == 2**63 - 1


def test_placement_rules(api, cluster):
    parent = {"name": "fixed", "value": "root.teams"}
    rule_filter = {"type": "deny", "users": ["bob", "ann"], "groups": ["^ops.*"]}
    rules = [{"name": "tag", "value": "namespace", "create": True, "parent": parent, "filter": rule_filter}]
    cluster.configure(document(queue("teams", parent=True), rules=[*rules, {"name": "user"}]))
    assert api.get(f"{P}/placementrules") == [
        {
            "name": "tag",
            "parameters": {"create": "true", "tagName": "namespace"},
            "filter": {"type": "deny", "userList": ["ann", "bob"], "groupExp": "^ops.*"},
            "parentRule": {
                "name": "fixed",
                "parameters": {"create": "false", "queue": "root.teams", "qualified": "true"},
            },
        },
        {"name": "user", "parameters": {"create": "false"}},
        {"name": "recovery", "parameters": {"queue": "root.@recovery@"}},
    ]


def test_usage(api, cluster):
    limits = [
        {"limit": "named", "users": ["idle"], "groups": ["dev"], "maxresources": {"vcore": 4}},
        {"limit": "the rest", "users": ["*"], "groups": ["*"], "maxapplications": 3},
    ]
    cluster.configure(document(queue("team", limits=limits)))
    cluster.node()
    cluster.pods("job", 2, app="job", user="corp/ann", groups=["dev"])
    cluster.pod("waits", user="bob", cpu="99")

    def tree(used, **limit):
        return {"queuePath": "root", **used, "children": [{"queuePath": "root.team", **used, **limit}]}

    used = {"resourceUsage": cores(2, pods=2), "runningApplications": ["job"]}
    ann = {"userName": "corp/ann", "groups": {"job": "dev"}, "queues": tree(used, maxApplications=3)}
    idle = {"userName": "idle", "queues": tree({}, maxResources={"vcore": 4000})}
    dev = {"groupName": "dev", "applications": ["job"], "queues": tree(used, maxResources={"vcore": 4000})}
    pool = {"groupName": "*", "queues": tree({}, maxApplications=3)}
    assert api.get(f"{P}/usage/users") == [idle, ann]
    assert api.get(f"{P}/usage/groups") == [dev, pool]
    assert api.get(f"{P}/usage/user/corp%252Fann") == ann
    assert api.get("/ws/v1/partition/any/usage/group/dev") == dev
    assert api.get(f"{P}/usage/group/*") == pool


@pytest.mark.parametrize(
    ("url", "status", "message"),
    [
        ("queue/team", 404, "Queue not found"),
        (
            "queue/root.a%0Ab",
            400,
            r'Invalid queue name "root.a\nb": in each level, use 1 to 64 letters, digits or any of _ : # / @ -',
        ),
        ("usage/user/ann", 404, "User not found"),
        ("usage/user/1%20x", 400, "Invalid user name"),
        ("usage/group/dev", 404, "Group not found"),
        ("usage/group/a%252Fb", 400, "Invalid group name"),
    ],
)
def test_refusals(api, url, status, message):
    assert api.refusal(f"{P}/{url}") == (status, message)

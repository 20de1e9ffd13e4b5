"""Rules between pods: host ports, affinity, anti-affinity and spread, and what wakes a pod that they block."""

from collections import Counter

import pytest

from yk_shim.model.objects import Node

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
WEB = {"role": "web"}
ENDING = {"deletionTimestamp": "2027-01-01T00:00:00Z"}


def term(key="zone", labels=WEB, **more):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **more}


def near(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def apart(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def spread(when="DoNotSchedule", **more):
    return {"labels": WEB, "topologySpreadConstraints": [term(whenUnsatisfiable=when, **{"maxSkew": 1, **more})]}


def port(**details):
    return {"containers": [{"ports": [{"hostPort": 80, **details}]}]}


@pytest.fixture
def zones(cluster):
    """Zone a has two nodes, and zone b one."""
    for name in ("a1", "a2", "b1"):
        cluster.node(name, labels={"zone": name[0]})
    return cluster


def by_zone(cluster, names):
    return Counter(cluster.node_of(name)[0] for name in cluster.running(names))


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        ({}, {}, True),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"hostPort": 81}, False),
        ({"hostIP": "127.0.0.2"}, {}, True),
        ({}, {"hostIP": "127.0.0.2"}, True),
        ({"hostIP": "127.0.0.2"}, {"hostIP": "127.0.0.3"}, False),
    ],
)
def test_host_ports(cluster, first, second, clash):
    cluster.node()
    cluster.pod("first", **port(**first))
    cluster.pod("second", **port(**second))
    assert (cluster.why("second")[1] == "0/1 nodes are available: 1 with host port 80/TCP in use") == clash
    cluster.delete("first")
    assert cluster.running() == ["second"]


def test_affinity_waits_for_its_companion(zones):
    zones.pod("follower", **near(term()))
    assert zones.why("follower")[1] == "0/3 nodes are available: 3 not near the pods that its affinity requires"
    zones.pod("web", labels=WEB, schedulerName="other", nodeName="b1")
    assert zones.node_of("follower") == "b1"


def test_the_first_pod_of_a_group_may_go_anywhere_and_the_rest_follow(zones):
    assert len(by_zone(zones, zones.pods("web", 5, labels=WEB, **near(term())))) == 1


def test_two_terms_need_one_pod_that_meets_both(zones):
    zones.pod("web", labels=WEB, nodeName="a1")
    zones.pod("cache", labels={"cache": "yes"}, nodeName="a1")
    zones.pod("follower", **near(term(), term(labels={"cache": "yes"})))
    assert not zones.node_of("follower")
    zones.edit("web", labels={"cache": "yes"})
    assert zones.node_of("follower") == "a2"


@pytest.mark.parametrize(("key", "running"), [("zone", 2), (HOST, 3), ("no-such-label", 4)])
def test_anti_affinity_among_pods_that_wait_together(cluster, key, running):
    names = cluster.pods("web", 4, labels=WEB, **apart(term(key)))
    for name in ("a1", "a2", "b1"):
        cluster.node(name, labels={"zone": name[0]})
    assert len(cluster.running(names)) == running


def test_a_placed_pods_anti_affinity_binds_pods_that_were_already_waiting(cluster):
    cluster.pod("loner", priority=1, **apart(term()))
    cluster.pod("web", labels=WEB)
    cluster.pod("other")
    cluster.node(labels={"zone": "a"})
    assert cluster.running() == ["loner", "other"]
    assert cluster.why("web")[1] == "0/1 nodes are available: 1 near a pod whose anti-affinity avoids this one"


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda c: c.delete(c.running()[0]), id="the-pod-goes"),
        pytest.param(lambda c: c.edit("web", labels={"role": "db"}), id="the-pod-is-relabelled"),
        pytest.param(lambda c: c.node("full", cpu="1", labels={"zone": "b"}), id="its-node-moves"),
        pytest.param(lambda c: c.delete("full", Node), id="its-node-goes"),
        pytest.param(lambda c: c.namespace("shop", labels={"tier": "test"}), id="its-namespace-is-relabelled"),
    ],
)
@pytest.mark.parametrize("owner", ["web", "loner"])
def test_a_change_on_another_node_wakes_a_pod_that_anti_affinity_blocks(cluster, change, owner):
    cluster.node("full", cpu="1", labels={"zone": "a"})
    cluster.node("empty", labels={"zone": "a"})
    cluster.namespace("shop", labels={"tier": "live"})
    selected = {"namespace": "shop", "labels": WEB}
    avoiding = apart(term(namespaceSelector={"matchLabels": {"tier": "live"}}))
    # The pod called web is the one that the term selects, whether it runs or waits.
    first, second = ("web", "loner") if owner == "loner" else ("loner", "web")
    cluster.pod(first, nodeName="full", **(selected if first == "web" else avoiding))
    cluster.pod(second, cpu="2", **(selected if second == "web" else avoiding))
    assert cluster.running() == [first]
    change(cluster)
    assert cluster.node_of(second) == "empty"


@pytest.mark.parametrize(
    ("scope", "avoids"),
    [({}, False), ({"namespaces": ["shop"]}, True), ({"namespaceSelector": {}}, True), ({"namespaces": ["x"]}, False)],
)
def test_the_namespaces_of_a_term(cluster, scope, avoids):
    cluster.node(labels={"zone": "a"})
    cluster.pod("web", namespace="shop", labels=WEB)
    cluster.pod("loner", **apart(term(**scope)))
    assert (cluster.node_of("loner") is None) == avoids


def test_spread_keeps_zones_level(zones):
    assert by_zone(zones, zones.pods("web", 8, **spread())) == {"a": 4, "b": 4}


def test_a_full_zone_holds_the_others_back_until_it_goes(zones):
    zones.node("b1", cpu="1", labels={"zone": "b"})
    zones.node("bare")
    names = zones.pods("web", 5, **spread())
    assert by_zone(zones, names) == {"a": 2, "b": 1}
    assert zones.why("web-4")[1] == (
        "0/4 nodes are available: 1 without 1 vcore free, 1 without the label zone that the pod is spread by, "
        "2 where the pod would be spread too unevenly by zone"
    )
    zones.delete("b1", Node)
    assert len(zones.running(names)) == 5


@pytest.mark.parametrize(
    ("details", "running"),
    [
        ({}, 1),
        ({"nodeTaintsPolicy": "Honor"}, 4),
        ({"nodeTaintsPolicy": "Honor", "minDomains": 2}, 1),
        ({"maxSkew": 3}, 3),
    ],
)
def test_which_domains_take_part(zones, details, running):
    zones.node("b1", labels={"zone": "b"}, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    assert len(zones.running(zones.pods("web", 4, **spread(**details)))) == running


def test_spread_does_not_count_a_terminating_pod(zones):
    zones.pods("web", 2, **spread(nodeAffinityPolicy="Ignore"), nodeSelector={"zone": "a"})
    assert zones.running() == ["web-0"]
    zones.edit("web-0", metadata=ENDING)
    assert zones.running() == ["web-0", "web-1"]


def test_a_malformed_selector_costs_only_its_pod(zones):
    broken = {"topologyKey": "zone", "labelSelector": {"matchExpressions": [{"key": "role", "operator": "In"}]}}
    zones.pod("placed-by-another", schedulerName="other", nodeName="a1", **apart(broken))
    zones.pod("broken", **apart(broken))
    zones.pod("fine", labels=WEB)
    assert zones.running() == ["placed-by-another", "fine"]
    assert 'anti-affinity is malformed: "role" In needs values' in zones.why("broken")[1]


def test_a_daemon_sets_pod_does_not_ask_for_a_new_node(zones):
    pinned = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a1"]}]}]}
    zones.pod("daemon", cpu="99", owner="DaemonSet", affinity={"nodeAffinity": {REQUIRED: pinned}})
    assert zones.why("daemon")[0] == "SchedulingSkipped"


def likes(kind, weight=1, **preference):
    return {"affinity": {kind: {PREFERRED: [{"weight": weight, **preference}]}}}


IN_B = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}


@pytest.mark.parametrize(
    ("details", "node"),
    [
        pytest.param({}, "a1", id="no-preference"),
        pytest.param(likes("nodeAffinity", preference=IN_B), "b1", id="node-affinity"),
        pytest.param(likes("podAffinity", podAffinityTerm=term()), "b1", id="pod-affinity"),
        pytest.param(likes("podAntiAffinity", podAffinityTerm=term(HOST, {"role": "db"})), "a2", id="anti-affinity"),
        pytest.param(likes("nodeAffinity", preference=IN_B) | {"cpu": "12"}, "a1", id="only-among-nodes-that-fit"),
    ],
)
def test_preferences_come_first_and_the_policy_breaks_ties(zones, details, node):
    zones.pod("db", cpu="1", labels={"role": "db"}, nodeName="a1")
    zones.pod("filler", cpu="2", nodeName="a2")
    zones.pod("web", cpu="8", labels=WEB, nodeName="b1")
    zones.pod("p", **details)
    assert zones.node_of("p") == node


def test_prefer_no_schedule_is_the_last_resort(cluster):
    cluster.node("a-shunned", taints=[{"key": "spot", "effect": "PreferNoSchedule"}])
    cluster.node("b-plain", cpu="2")
    cluster.pod("tolerant", tolerations=[{"key": "spot", "operator": "Exists"}])
    names = ["tolerant", *cluster.pods("p", 3)]
    assert [cluster.node_of(name)[0] for name in names] == ["a", "b", "b", "a"]


def test_schedule_anyway_levels_zones_while_it_can(zones):
    zones.node("b1", cpu="3", labels={"zone": "b"})
    zones.node("bare")
    assert by_zone(zones, zones.pods("web", 6, **spread("ScheduleAnyway"))) == {"a": 3, "b": 3}
    assert by_zone(zones, zones.pods("more", 2, **spread("ScheduleAnyway"))) == {"a": 2}

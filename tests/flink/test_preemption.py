"""Evictions wait for a Flink job to save its state, but never for long and never in vain."""

import pytest

from tests.api.client import Api
from tests.engine.cluster import document, queue
from tests.flink.builders import JM, ON, TM, FlinkCluster, apache
from yk_shim.model.events import StateSaved

DELAY, CAP = 30, 120


@pytest.fixture
def cluster():
    """A Flink cluster and one other pod fill the node. The JobManager is neither its first pod nor its oldest."""
    cluster = FlinkCluster()
    cluster.configure(document(queue("hog"), queue("asker", guaranteed={"vcore": 4})))
    cluster.node(cpu="4")
    cluster.pod("other", queue="hog", priority=5)
    cluster.apply(apache())
    for name, role in (("tm-0", TM), ("tm-1", TM), ("jm", JM)):
        cluster.member(name, role, queue="hog")
        cluster.wait(1)
    return cluster


def ask(cluster, *names, **details):
    for name in names or ["asker"]:
        cluster.pod(name, queue="asker", **details)
    cluster.wait(DELAY + 1)


def answer(cluster):
    cluster.send(StateSaved(cluster.save_requests[-1].app_id))


def test_task_managers_go_before_the_job_manager_and_after_one_save_for_all(cluster):
    ask(cluster, "first", "second")
    [request] = cluster.save_requests
    assert (request.app_id, request.pod.name, cluster.evicted) == (cluster.app_of("jm").id, "tm-1", [])
    assert cluster.now < request.deadline <= cluster.now + CAP
    cluster.pod("small", queue="hog", cpu="0")
    assert cluster.node_of("small")
    answer(cluster)
    assert cluster.evicted == ["tm-1", "tm-0"]
    cluster.end_victims()
    assert cluster.running(["first", "second"]) == ["first", "second"]


def test_a_victim_that_never_answers_is_evicted_at_the_deadline(cluster):
    ask(cluster)
    cluster.wait(cluster.save_requests[0].deadline - cluster.now - 1)
    assert cluster.evicted == []
    cluster.wait(1)
    assert cluster.evicted == ["tm-1"]
    answer(cluster)
    assert (cluster.evicted, len(cluster.save_requests)) == (["tm-1"], 1)


def test_a_later_round_saves_again(cluster):
    ask(cluster, "first")
    answer(cluster)
    ask(cluster, "second")
    assert (len(cluster.save_requests), cluster.evicted) == (2, ["tm-1"])


def test_nobody_is_evicted_for_a_pod_that_has_gone(cluster):
    ask(cluster, cpu="4", priority=9)
    cluster.delete("asker")
    answer(cluster)
    cluster.wait(CAP)
    assert (cluster.evicted, cluster.engine.state.leaving) == ([], {})
    assert cluster.notes("other", "PreemptionCancelled") == ["its room is no longer needed, so it stays"]


@pytest.mark.parametrize("relief", [lambda it: it.node("node-2"), lambda it: it.delete("other")])
def test_nobody_is_evicted_if_other_room_has_come_free(cluster, relief):
    ask(cluster)
    relief(cluster)
    answer(cluster)
    cluster.wait(2)
    assert (cluster.evicted, bool(cluster.node_of("asker"))) == ([], True)


def test_a_victim_that_ends_by_itself_is_waited_for_no_longer(cluster):
    ask(cluster)
    cluster.delete("tm-1")
    assert (cluster.evicted, bool(cluster.node_of("asker"))) == ([], True)


def test_a_restart_asks_again_and_evicts_no_sooner(cluster):
    ask(cluster)
    cluster.restart()
    cluster.wait(1)
    assert (len(cluster.save_requests), cluster.evicted) == (2, [])
    answer(cluster)
    assert cluster.evicted == ["tm-1"]


def test_switching_flink_off_ends_the_wait(cluster):
    ask(cluster)
    cluster.configure(settings={})
    assert cluster.evicted == ["tm-1"]


def test_a_cap_of_zero_evicts_at_once(cluster):
    cluster.configure(settings=ON | {"flink.maxSnapshotTimeout": "0"})
    ask(cluster)
    assert (cluster.save_requests, cluster.evicted) == ([], ["tm-1"])


@pytest.mark.parametrize(("then", "evicted"), [(2, 2), (3, 1), (4, 0)])
def test_a_lowered_max_takes_only_what_is_still_above_it(cluster, then, evicted):
    def limit(vcore):
        hog = queue("hog", most={"vcore": vcore}, properties={"quota.preemption.delay": "10s"})
        cluster.configure(document(hog, preemption={"quotapreemptionenabled": True}))

    cluster.delete("other")
    cluster.member("tm-2", TM, queue="hog")
    limit(2)
    cluster.wait(11)
    assert (len(cluster.save_requests), cluster.evicted) == (1, [])
    limit(then)
    answer(cluster)
    assert len(cluster.evicted) == evicted
    assert "jm" not in cluster.evicted


def test_a_victim_that_is_saving_is_told_so(cluster):
    ask(cluster)
    api = Api(cluster=cluster)
    saving = api.get("/ws/v1/explain/team/tm-1")
    assert saving["state"] == "running"
    assert saving["message"].endswith("will be preempted once the victims' applications have saved their state")
    answer(cluster)
    assert api.get("/ws/v1/explain/team/tm-1")["state"] == "preempted"

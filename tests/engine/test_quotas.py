"""Limits of queues, users and groups, and what a pod that they hold back is told."""

import pytest

from tests.engine.cluster import document, queue
from yk_shim.model.effects import MarkWaiting

QUOTA = "yunikorn.apache.org/namespace.quota"
SKIPPED = "SchedulingSkipped"


@pytest.fixture
def roomy(cluster):
    cluster.node(cpu="100", pods=500)
    return cluster


def limit(vcore=None, **who):
    return who | ({"maxresources": {"vcore": vcore}} if vcore else {})


def test_a_max_holds_on_every_level(roomy):
    roomy.configure(document(queue("org", queue("a", most={"vcore": 2}), queue("b"), most={"vcore": 3})))
    in_a, in_b = roomy.pods("a", 3, queue="root.org.a"), roomy.pods("b", 2, queue="root.org.b")
    assert roomy.running() == ["a-0", "a-1", "b-0"]
    assert roomy.why(in_a[2]) == (SKIPPED, "the pod needs 1 vcore, and queue root.org.a uses 2 of its max of 2")
    assert roomy.why(in_b[1]) == (SKIPPED, "the pod needs 1 vcore, and queue root.org uses 3 of its max of 3")
    roomy.delete("b-0")
    assert roomy.running() == ["a-0", "a-1", "b-1"]


def test_a_pod_larger_than_the_max_says_so_and_blocks_nobody(roomy):
    roomy.configure(document(queue("a", most={"memory": "1Gi", "example.com/gpu": 0})))
    roomy.pod("large", queue="a", memory="2Gi")
    roomy.pod("gpu", queue="a", containers=[{"resources": {"requests": {"example.com/gpu": "1"}}}])
    roomy.pod("small", queue="a")
    assert roomy.running() == ["small"]
    assert roomy.why("large")[1].startswith("the pod needs 2Gi memory, more than the whole max of 1Gi of queue root.a")


def test_a_lowered_max_evicts_nothing_and_a_raised_one_acts_at_once(roomy):
    roomy.configure(document(queue("a", most={"vcore": 2})))
    roomy.pods("p", 4, queue="a")
    roomy.configure(document(queue("a", most={"vcore": 1})))
    assert roomy.why("p-2")[1].endswith("uses 2 of its max of 1")
    roomy.configure(document(queue("a", most={"vcore": 3})))
    assert roomy.running() == ["p-0", "p-1", "p-2"]


def test_max_applications_counts_running_applications(roomy):
    roomy.configure(document(queue("a", maxapplications=1)))
    roomy.pod("first", app="one", queue="a")
    roomy.pod("other", queue="a")
    roomy.pod("second", app="one", queue="a")
    assert roomy.why("other") == (SKIPPED, "queue root.a runs 1 of at most 1 applications")
    roomy.delete("first")
    roomy.delete("second")
    roomy.pod("returns", app="one", queue="a")
    assert roomy.running() == ["other"]


def test_each_user_gets_the_whole_limit_and_a_named_one_their_own(roomy):
    roomy.configure(document(queue("a", limits=[limit(3, users=["vip"]), limit(1, users=["*"])])))
    started = {user: len(roomy.running(roomy.pods(user, 4, queue="a", user=user))) for user in ("vip", "u1", "u2")}
    assert started == {"vip": 3, "u1": 1, "u2": 1}
    assert roomy.why("u1-1")[1] == 'the pod needs 1 vcore, and user "u1" in queue root.a uses 1 of its max of 1'


def test_a_group_shares_its_limit_and_the_rest_share_one_pool(roomy):
    limits = [limit(3, groups=["dev"]), limit(9, groups=["ops"]), limit(1, groups=["*"])]
    roomy.configure(document(queue("org", queue("a"), limits=limits)))
    members = {"u1": ["dev"], "u2": ["ops", "dev"], "u3": ["x"], "u4": ["y"]}
    started = {
        user: len(roomy.running(roomy.pods(user, 2, queue="root.org.a", user=user, groups=groups)))
        for user, groups in members.items()
    }
    assert started == {"u1": 2, "u2": 1, "u3": 1, "u4": 0}


def test_a_users_limit_on_applications(roomy):
    roomy.configure(document(queue("A", limits=[limit(users=["u1"], maxapplications=1)])))
    roomy.pods("one", 2, app="one", queue="a", user="u1")
    roomy.pod("two", queue="a", user="u1")
    assert roomy.why("two")[1] == 'user "u1" in queue root.a runs 1 of at most 1 applications'
    roomy.delete("one-0")
    roomy.delete("one-1")
    assert roomy.running() == ["two"]


def test_a_limit_that_a_reload_adds_counts_what_already_runs(roomy):
    roomy.configure(document(queue("a")))
    roomy.pods("p", 2, queue="a", user="u1")
    roomy.configure(document(queue("a", limits=[limit(2, users=["u1"])])))
    roomy.pod("third", queue="a", user="u1")
    assert not roomy.node_of("third")
    roomy.configure(document(queue("a")))
    assert roomy.node_of("third")


def test_a_dynamic_queue_takes_the_template_and_goes_with_its_last_application(roomy):
    def template(vcore):
        return document(root={"childtemplate": {"resources": {"max": {"vcore": vcore}}}})

    roomy.configure(template(1))
    names = roomy.pods("p", 3)
    assert roomy.running() == ["p-0"]
    roomy.configure(template(2))
    assert roomy.running() == ["p-0", "p-1"]
    for name in names:
        roomy.delete(name)
    roomy.wait(30)
    assert list(roomy.engine.state.queues.by_path) == ["root"]


@pytest.mark.parametrize(
    ("annotations", "started"),
    [
        ({QUOTA: '{"cpu": "2", "memory": "1Gi"}'}, 2),
        ({QUOTA: '{"vcore": "2"}'}, 2),
        ({"yunikorn.apache.org/namespace.max.cpu": "3"}, 3),
        ({QUOTA: '{"cpu": "2"}', "yunikorn.apache.org/namespace.max.cpu": "3"}, 2),
        ({"yunikorn.apache.org/namespace.maxApps": "1"}, 1),
    ],
)
def test_a_namespaces_quota_sizes_its_dynamic_queue_live(roomy, annotations, started):
    roomy.namespace("team", annotations)
    roomy.pods("p", 4)
    assert len(roomy.running()) == started
    roomy.namespace("team")
    assert len(roomy.running()) == 4


@pytest.mark.parametrize("text", ["{cpu: 2}", '{"cpu": 2}', '{"cpu": "2 cores"}', '{"cpu": "0"}', "[" * 100_000])
def test_an_unreadable_namespace_quota_is_reported(roomy, text):
    roomy.namespace("team", {QUOTA: text})
    assert f"annotation {QUOTA}=" in roomy.notes("team", "InvalidAnnotation")[0]


def test_a_configured_queue_ignores_the_namespaces_quota(roomy):
    roomy.configure(document(queue("team")))
    roomy.namespace("team", {QUOTA: '{"cpu": "1"}'})
    assert len(roomy.running(roomy.pods("p", 2))) == 2


def test_a_dropped_queue_drains(roomy):
    rules = [{"name": "provided", "create": True}]
    roomy.configure(document(queue("old", most={"vcore": 2}), rules=rules))
    roomy.pod("first", app="job", queue="old")
    roomy.configure(document(rules=rules))
    roomy.pods("more", 2, app="job", queue="old")
    roomy.pod("new", queue="old")
    assert roomy.running() == ["first", "more-0"]
    assert "queue root.old is draining" in roomy["new"]["status"]["message"]
    roomy.configure(document(queue("old"), rules=rules))
    roomy.pod("welcome", queue="old")
    assert roomy.running() == ["first", "more-0", "more-1", "welcome"]


def test_only_pods_that_have_quota_ask_for_a_node(cluster):
    cluster.configure(document(queue("a", most={"vcore": 3})))
    names = [*cluster.pods("small", 2, queue="a"), *cluster.pods("other", 3, queue="a", memory="1Gi")]
    assert [cluster.why(name)[0] for name in names] == ["Unschedulable"] * 3 + [SKIPPED] * 2
    assert cluster.why("other-2")[1].endswith("uses 0 of its max of 3, with 3 more for pods that wait for a node")
    cluster.delete("small-0")
    assert [cluster.why(name)[0] for name in names[1:]] == ["Unschedulable"] * 3 + [SKIPPED]


def test_only_applications_that_have_a_slot_ask_for_a_node(cluster):
    cluster.configure(document(queue("a", maxapplications=1)))
    names = [*cluster.pods("one", 2, app="one", queue="a"), *cluster.pods("two", 2, app="two", queue="a")]
    assert [cluster.why(name)[0] for name in names] == ["Unschedulable"] * 2 + [SKIPPED] * 2


def test_the_reason_follows_the_cause(cluster):
    cluster.configure(document(queue("a", most={"vcore": 2})))
    cluster.node(cpu="1")
    cluster.pod("large", queue="a", cpu="2")
    assert cluster.why("large")[0] == "Unschedulable"
    cluster.pod("small", queue="a")
    assert cluster.why("large")[0] == SKIPPED
    cluster.delete("small")
    assert cluster.why("large")[0] == "Unschedulable"


def test_amounts_that_keep_moving_are_rewritten_once_a_minute_and_end_up_right(roomy):
    roomy.configure(document(queue("a", most={"vcore": 10})))
    roomy.pod("holder", queue="a", cpu="5")
    roomy.pod("large", queue="a", cpu="9")
    for number in range(150):
        roomy.pod(f"passing-{number}", queue="a", cpu="10m")
        roomy.wait(1)
    roomy.wait(60)
    assert sum(isinstance(effect, MarkWaiting) for effect in roomy.effects) == 4
    assert roomy.why("large")[1].endswith("uses 6500m of its max of 10")

"""The scheduler's comparison of its view with the API server, behind a proxy that loses or delays events."""

import itertools
import json
import threading

import pytest

from e2e.proxy import Proxy
from yk_shim.sandbox.objects import pod
from yk_shim.sandbox.probes import metric
from yk_shim.sandbox.release import NAMESPACE
from yk_shim.sandbox.waiting import wait_until

# Any line will do that is not empty, after which the proxy would pass nothing more.
NOTHING = b"\n"


@pytest.fixture(scope="module")
def behind_proxy(shared_sandbox):
    release = shared_sandbox.release
    release.kill()
    # No watch is renewed during a test, which could bring a lost event after all.
    settings = {"service.auditInterval": "1ms", "kubernetes.watchTimeout": "1h"}
    release.apply("embedAdmissionController=false", values={"yunikornDefaults": settings})
    release.forget_leader()
    kubeconfig = shared_sandbox.control_plane.kubeconfig_for(NAMESPACE, "yunikorn-admin")
    proxy = Proxy(kubeconfig, shared_sandbox.workspace.address)
    scheduler, proxy.url = release.second_scheduler(proxy.kubeconfig)
    scheduler.start()
    yield proxy
    scheduler.kill()
    proxy.close()


@pytest.fixture
def proxy(behind_proxy, sandbox):
    yield behind_proxy
    behind_proxy.mend()


def large(name):
    return pod(name, cpu="1")


def drift(proxy, **labels):
    return metric(proxy.url, "yk_shim_drift_total", **labels)


def wait_for_audits(proxy, count):
    wanted = metric(proxy.url, "yk_shim_audits_total", outcome="ok") + count
    wait_until(lambda: metric(proxy.url, "yk_shim_audits_total", outcome="ok") >= wanted, "audits")


def lose(proxy, *names):
    proxy.on_watch = lambda _, line: NOTHING if json.loads(line)["object"]["metadata"].get("name") in names else line


def wait_for_drift(proxy, found, stir):
    """`stir` makes an event that takes the watch past the lost ones, so that the audit need not wait for silence."""
    turns = itertools.count()

    def stirred_and_found():
        stir({"metadata": {"labels": {"turn": str(next(turns))}}})
        return found()

    wait_until(stirred_and_found, "the drift to be counted")


def test_lost_events_of_pods_are_counted_and_repaired(proxy, add_node, namespace):
    add_node(cpu="1")
    namespace.create(large("deleted"))
    namespace.wait_phase("deleted", "Running")
    gated = pod("changed", cpu="500m")
    gated["spec"]["schedulingGates"] = [{"name": "example.com/wait"}]
    namespace.create(gated)
    namespace.create(pod("witness", cpu="9"))
    namespace.wait_unscheduled("witness", "Unschedulable")
    before = {change: drift(proxy, resource="pods", change=change) for change in ("added", "changed", "deleted")}

    for change, cause in {
        "deleted": lambda: namespace.delete_pod("deleted"),
        "changed": lambda: namespace.patch_pod("changed", {"spec": {"schedulingGates": None}}),
        "added": lambda: namespace.create(pod("added", cpu="500m")),
    }.items():
        lose(proxy, change)
        cause()
        wait_for_drift(
            proxy,
            lambda change=change: drift(proxy, resource="pods", change=change) > before[change],
            lambda patch: namespace.patch_pod("witness", patch),
        )

    namespace.wait_bound("changed")
    namespace.wait_bound("added")


def test_a_node_that_a_quiet_watch_never_showed_is_found(proxy, add_node, namespace):
    before = drift(proxy, resource="nodes", change="added")
    lose(proxy, "unseen")
    add_node("unseen")
    namespace.create(large("first"))

    assert namespace.wait_bound("first")["spec"]["nodeName"] == "unseen"
    wait_until(lambda: drift(proxy, resource="nodes", change="added") == before + 1, "the drift to be counted")


def test_a_watch_that_is_ahead_of_a_restored_etcd_starts_again(proxy, add_node, namespace):
    add_node(cpu="1")
    before = drift(proxy, resource="pods", change="rewound")

    def from_a_lost_future(_, line):
        change = json.loads(line)
        if change["type"] == "ADDED" and change["object"]["metadata"]["name"] == "first":
            change["object"]["metadata"]["resourceVersion"] = str(10**12)
            change["object"]["spec"]["nodeName"] = "node-1"
        return json.dumps(change).encode() + b"\n"

    proxy.on_watch = from_a_lost_future
    namespace.create(large("first"))

    namespace.wait_bound("first")
    wait_until(lambda: drift(proxy, resource="pods", change="rewound") == before + 1, "the drift to be counted")


def test_a_lagging_watch_and_binds_under_way_are_no_drift(proxy, add_node, namespace):
    wait_for_audits(proxy, 1)
    add_node(cpu="100")
    before, lists = drift(proxy), metric(proxy.url, "yk_shim_lists_total")
    proxy.page_size = 10
    proxy.on_watch = lambda _, line: threading.Event().wait(0.08) or line
    names = [f"pod-{number}" for number in range(20)]
    for name in names:
        namespace.create(large(name))
    for name in names:
        namespace.wait_bound(name)
    for name in names[:5]:
        namespace.delete_pod(name)

    wait_for_audits(proxy, 2)
    assert proxy.matching(r"GET /api/v1/pods\?.*continue=")
    assert (drift(proxy), metric(proxy.url, "yk_shim_lists_total")) == (before, lists)
    assert metric(proxy.url, "yk_shim_accounts_valid") == 1

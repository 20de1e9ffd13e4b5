"""The scheduler behind a proxy that loses, refuses and cuts its calls."""

import json
import sys
import threading

import pytest

from e2e.proxy import Proxy, first_times
from yk_shim.sandbox.objects import pod
from yk_shim.sandbox.probes import answers, metric
from yk_shim.sandbox.release import NAMESPACE
from yk_shim.sandbox.waiting import wait_until

EXPIRED = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}).encode()


@pytest.fixture
def proxy(sandbox, add_node):
    """The scheduler runs behind it, and serves at `proxy.url`. The one node has room for one pod of `large`."""
    release, workspace = sandbox.release, sandbox.workspace
    release.kill()
    if release.applied != (("embedAdmissionController=false",), {}):
        release.apply("embedAdmissionController=false")
    release.forget_leader()
    add_node(cpu="1")
    proxy = Proxy(sandbox.control_plane.kubeconfig_for(NAMESPACE, "yunikorn-admin"), workspace.address)
    address = f"{workspace.address}:{workspace.free_port()}"
    flags = [f"--kubeconfig={proxy.kubeconfig}", f"--namespace={NAMESPACE}", f"--listen={address}"]
    command = [sys.executable, "-m", "yk_shim.cli", "scheduler", *flags, "--set=kubernetes.watchTimeout=1s"]
    proxy.url = f"http://{address}"
    proxy.scheduler = workspace.process(
        "scheduler behind a proxy", command, ready=lambda: answers(f"{proxy.url}/readyz")
    )
    proxy.scheduler.start()
    yield proxy
    assert proxy.scheduler.running, proxy.scheduler.log()
    proxy.scheduler.kill()
    proxy.close()


def large(name):
    return pod(name, cpu="1")


def bindings(proxy):
    return [path.split("/")[-2] for _, path in proxy.requests if path.endswith("/binding")]


def test_a_bind_whose_reply_is_lost_is_repeated_and_counted_once(proxy, namespace):
    proxy.fault = first_times(1, "/binding", "lose-reply")
    for name in ("first", "second"):
        namespace.create(large(name))
    namespace.wait_unscheduled("second", "Unschedulable")
    wait_until(lambda: metric(proxy.url, "yk_shim_writes_total", kind="bind", outcome="ok"), "the repeat")
    assert bindings(proxy) == ["first", "first"]
    assert metric(proxy.url, "yk_shim_pods", state="placed") == metric(proxy.url, "yk_shim_pods_bound_total") == 1


def test_failed_binds_are_retried_and_refused_events_delay_nothing(proxy, namespace):
    faults = iter([(500, {}, b"etcd is slow"), (429, {"Retry-After": "1"}, b"slow down"), (403, {}, b"not now")])
    proxy.fault = lambda method, path: (
        next(faults, None) if path.endswith("/binding") else (403, {}, b"no") if path.endswith("/events") else None
    )
    namespace.create(large("stubborn"))
    namespace.wait_bound("stubborn")
    assert bindings(proxy) == ["stubborn"] * 4
    wait_until(lambda: metric(proxy.url, "yk_shim_writes_total", kind="event", outcome="dropped") == 2, "the count")


def test_a_watch_that_is_cut_or_goes_silent_resumes_without_a_list(proxy, namespace):
    faults = iter([None, b""])
    proxy.on_watch = lambda path, chunk: next(faults, chunk) if b'"name":"unheard"' in chunk else chunk
    namespace.create(large("unheard"))
    namespace.wait_bound("unheard")
    assert "no answer in time" in proxy.scheduler.log()
    assert metric(proxy.url, "yk_shim_lists_total", resource="pods") == 1


def test_after_a_410_a_paged_list_finds_what_was_deleted_meanwhile(proxy, namespace, api):
    namespace.create(large("reused"))
    namespace.wait_bound("reused")
    for number in range(510):
        api.create("/api/v1/namespaces/default/pods", pod(f"filler-{number}", schedulerName="nobody"))

    cut_off, listing = threading.Event(), threading.Event()
    second_page = first_times(1, "continue=", (410, {}, b'{"message": "the continue token has expired"}'))

    def fault(method, path):
        if not path.startswith("/api/v1/pods?"):
            return None
        if "watch=true" in path and not listing.is_set():
            cut_off.set()
            listing.wait(60)
            return 200, {}, EXPIRED + b"\n"
        return second_page(method, path)

    proxy.fault = fault
    assert cut_off.wait(60)
    api.delete(f"{namespace.pods_path}/reused", gracePeriodSeconds="0")
    namespace.create(large("reused"))
    listing.set()
    namespace.wait_bound("reused")
    api.delete("/api/v1/namespaces/default/pods")
    assert sum("continue=" in path for _, path in proxy.requests) == 2
    wait_until(lambda: metric(proxy.url, "yk_shim_lists_total", resource="pods") == 2, "one more list")

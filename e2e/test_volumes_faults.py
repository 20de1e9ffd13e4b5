"""Writes to claims behind a proxy that holds, fails and loses them."""

import threading

from e2e.test_scheduler_faults import proxy  # noqa: F401
from e2e.test_volumes import DRIVER, Storage
from yk_shim.sandbox.objects import pod
from yk_shim.sandbox.probes import metric
from yk_shim.sandbox.waiting import wait_until


def test_a_failing_write_delays_no_bind_and_is_repeated(proxy, api, namespace):  # noqa: F811
    held, let_go = threading.Event(), threading.Event()
    faults = iter([(503, {}, b"try later"), "lose-reply"])

    def fault(method, path):
        if method != "PATCH" or "/persistentvolumeclaims/" not in path:
            return None
        held.set()
        let_go.wait(30)
        return next(faults, None)

    proxy.fault, storage = fault, Storage(api, namespace)
    try:
        storage.storage_class("fast", DRIVER)
        storage.pod_with_claim("data", "fast")
        assert held.wait(30)
        namespace.create(pod("other"))
        namespace.wait_event("other", "Scheduled")
        assert "annotations" not in storage.claim("data")["metadata"]
        let_go.set()
        assert storage.wait_selected("data") == "node-1"
        outdated = {"kind": "volume", "outcome": "outdated"}
        wait_until(lambda: metric(proxy.url, "yk_shim_writes_total", **outdated) == 1, "the repeat of the lost write")
        assert not namespace.events("data", "PodVolumesBindFailure")
    finally:
        let_go.set()
        storage.clear()

"""The real Flask app on loopback, over the pure engine, behind a prefix as a proxy would put it."""

import threading
import time
from contextlib import contextmanager, nullcontext

from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.serving import WSGIRequestHandler, make_server

from tests.engine.cluster import Cluster
from yk_shim.api.app import create_app
from yk_shim.api.page import dashboard_page
from yk_shim.api.rest import rest_api
from yk_shim.api.source import Source
from yk_shim.api.status import Status
from yk_shim.model.objects import Node, Pod
from yk_shim.sandbox.demo import workday

_PREFIX = "/api/v1/namespaces/yunikorn/services/yunikorn-service:9080/proxy"


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Site:
    """Change the cluster only inside `with site.loop`, which stands for the scheduler's event loop."""

    def __init__(self, cluster):
        self.cluster, self.loop = cluster, threading.Lock()
        routes = rest_api(Source(cluster.engine, lambda: cluster.now, dict), self._on_loop, nullcontext)
        app = create_app(lambda: Status(time.monotonic(), not_ready=None), routes, dashboard_page())
        proxy = DispatcherMiddleware(NotFound(), {_PREFIX: app})
        self.server = make_server("127.0.0.1", 0, proxy, threaded=True, request_handler=_Quiet)
        self.url = f"http://127.0.0.1:{self.server.port}{_PREFIX}/"

    def _on_loop(self, job):
        with self.loop:
            return job()


@contextmanager
def serving(cluster):
    site = Site(cluster)
    threading.Thread(target=site.server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield site
    finally:
        site.server.shutdown()


def busy_cluster():
    """What `yk-shim demo --keep` leaves running, had it been submitted over an hour."""
    cluster = Cluster()
    cluster.configure(workday.QUEUES)
    for node in workday.nodes():
        cluster.put(Node, node)
    for name, annotations in workday.NAMESPACES.items():
        cluster.namespace(name, annotations)
    for workload in workday.WORKLOADS:
        for pod in workload.pods():
            pod["metadata"]["creationTimestamp"] = cluster.stamp()
            cluster.put(Pod, pod | {"status": {"phase": "Pending", "conditions": []}})
        cluster.wait(250)
    return cluster

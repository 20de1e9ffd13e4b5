"""A large cluster whose nodes are full, with pods that wait for a node and pods that wait for quota."""

import time
from datetime import UTC, datetime

import msgspec

from benchmarks.engine import document, loaded_driver
from yk_shim.engine.engine import SLICE
from yk_shim.model import keys
from yk_shim.model.events import Seen
from yk_shim.model.objects import Pod
from yk_shim.sandbox import objects

WAITING = 500
_NODES, _PODS_PER_NODE, _PODS_PER_APPLICATION = 5000, 20, 25
# Twenty of these fill a node's 16 cores.
_CPU = "800m"


def queues(capped_at: str) -> str:
    return document([{"name": "open"}, {"name": "capped", "resources": {"max": {"memory": capped_at}}}])


class FullCluster:
    """`building` is how long the engine took to take it in, which is the peer of the cases that use it."""

    def __init__(self, scale: float) -> None:
        self.nodes = nodes = max(1, round(_NODES * scale))
        self.driver = driver = loaded_driver(nodes, queues("64Mi"))
        self.stamp = datetime.fromtimestamp(driver.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.running = nodes * _PODS_PER_NODE
        self.pods = [
            self._pod(f"running-{n}", f"app-{n // _PODS_PER_APPLICATION}", "open", _CPU, f"node-{n % nodes}")
            for n in range(self.running)
        ]
        for queue, cpu in (("open", _CPU), ("capped", "0")):
            self.pods += (self._pod(f"{queue}-{n}", queue, queue, cpu, "") for n in range(WAITING))
        started = time.perf_counter()
        driver.step(map(Seen, self.pods), driver.now(), SLICE)
        while driver.engine.has_work():
            driver.step([], driver.now(), SLICE)
        self.building = time.perf_counter() - started

    def __str__(self) -> str:
        return f"{self.running:,} pods on {self.nodes:,} full nodes, which the engine takes in in {self.building:.1f} s"

    def _pod(self, name: str, app_id: str, queue: str, cpu: str, node: str) -> Pod:
        pod = objects.pod(name, labels={keys.APP_ID: app_id, keys.QUEUE: f"root.{queue}"}, cpu=cpu, nodeName=node)
        pod["metadata"] |= {"namespace": "bench", "uid": name, "resourceVersion": "1", "creationTimestamp": self.stamp}
        return msgspec.convert(pod, Pod)

"""From the signal that ends the leader to the first bind of the standby."""

import os
import signal
import time
from itertools import pairwise
from statistics import median

from rich.console import Console

from benchmarks.arena import Arena, open_arena
from benchmarks.bind_rate import ROUNDS, nodes, pods
from benchmarks.race import bind_times
from yk_shim.kube.lease import NAME
from yk_shim.sandbox import objects
from yk_shim.sandbox.process import Process
from yk_shim.sandbox.release import NAMESPACE
from yk_shim.sandbox.waiting import wait_until

_NODES, _RUNNING, _BURST = 100, 1000, 2000
_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{NAME}"


def failover(scale: float, console: Console) -> None:
    count, node_count = round(_RUNNING * scale), max(1, round(_NODES * scale))
    console.print(f"\nFrom the leader's end to the standby's first bind, with {count:,} bound pods", style="bold")
    running = pods(count)
    for number, pod in enumerate(running):
        pod["spec"]["nodeName"] = f"node-{number % node_count}"
    with open_arena() as arena:
        arena.create(nodes(node_count), running)
        leader, standby = arena.sandbox.release.scheduler, arena.sandbox.release.second_scheduler()[0]
        leader.start()
        for title, end, rounds in (
            ("SIGTERM", _terminate, ROUNDS),
            ("kill -9 just after a renewal", _kill, 1),
            (f"SIGTERM amid {_BURST:,} binds", _terminate_in_a_burst, 1),
        ):
            seconds = []
            for number in range(rounds):
                standby.start()
                seconds.append(end(arena, leader, standby, f"{end.__name__.replace('_', '')}-{number}"))
                leader.stop()
                leader, standby = standby, leader
            console.print(f"{title}: {median(seconds):.1f} s")


def _terminate(arena: Arena, leader: Process, standby: Process, name: str) -> float:
    sent = time.monotonic()
    os.kill(leader.pid, signal.SIGTERM)
    wait_until(lambda: "stopping" in leader.log(), "the leader to stop deciding")
    return _bind_of_a_new_pod(arena, standby, name) - sent


def _kill(arena: Arena, leader: Process, standby: Process, name: str) -> float:
    lease = arena.api.get(_LEASE)
    wait_until(lambda: arena.api.get(_LEASE) != lease, "a renewal")
    sent = time.monotonic()
    leader.kill()
    return _bind_of_a_new_pod(arena, standby, name) - sent


def _terminate_in_a_burst(arena: Arena, leader: Process, standby: Process, name: str) -> float:
    """The pods wait for one node. The longest pause between their binds is the handover."""
    waiting = pods(_BURST, name)
    for pod in waiting:
        pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": name}
    arena.create(pods=waiting)
    version = arena.version()
    arena.create([objects.node(name, cpu="100000", memory="1000Ti", pods=_BURST)])
    bind_times(arena.api, arena.namespace, version, 1, leader)
    sent = time.monotonic()
    os.kill(leader.pid, signal.SIGTERM)
    times = bind_times(arena.api, arena.namespace, version, _BURST, standby)
    return max(pairwise(times), key=lambda pair: pair[1] - pair[0])[1] - sent


def _bind_of_a_new_pod(arena: Arena, scheduler: Process, name: str) -> float:
    version = arena.version()
    arena.create(pods=pods(1, name))
    return bind_times(arena.api, arena.namespace, version, 1, scheduler)[0]

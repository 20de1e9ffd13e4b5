"""Gives one workload to each scheduler in turn, on a fresh control plane, and times both from outside."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Column, Table

from yk_shim.kube.blocking import BlockingClient, Json
from yk_shim.model import keys
from yk_shim.sandbox.cluster import Sandbox, open_sandbox
from yk_shim.sandbox.errors import SandboxError
from yk_shim.sandbox.namespace import Namespace
from yk_shim.sandbox.process import Process

_CREATORS = 8


@dataclass(frozen=True)
class Workload:
    """Every pod must fit."""

    nodes: Sequence[Json]
    pods: Sequence[Json]


@dataclass(frozen=True)
class Contender:
    title: str
    scheduler_name: str
    prepare: Callable[[Sandbox], Process]


@dataclass(frozen=True)
class Result:
    pods_per_second: float
    seconds_to_first_bind: float
    seconds_to_last_bind: float
    events_at_last_bind: int


def _yk_shim(sandbox: Sandbox) -> Process:
    # The backlog exists before the clock starts, so a webhook would have nothing to do.
    sandbox.release.apply("embedAdmissionController=false")
    return sandbox.release.scheduler


OURS = Contender("yk-shim", keys.SCHEDULER_NAME, _yk_shim)
PEER = Contender("kube-scheduler", "default-scheduler", lambda sandbox: sandbox.control_plane.kube_scheduler())


def race(workload: Workload, console: Console) -> None:
    console.print(f"\nA backlog of {len(workload.pods):,} pods on {len(workload.nodes):,} nodes", style="bold")
    figures = ("Pods/s", "First bind", "Last bind", "Events by then")
    table = Table("Scheduler", *(Column(title, justify="right") for title in figures), box=box.SIMPLE_HEAD)
    rates = {}
    for contender in (PEER, OURS):
        console.print(f"Running {contender.title} ...", style="dim")
        result = measure(contender, workload)
        rates[contender] = result.pods_per_second
        table.add_row(
            contender.title,
            f"{result.pods_per_second:,.0f}",
            f"{result.seconds_to_first_bind:.1f} s",
            f"{result.seconds_to_last_bind:.1f} s",
            f"{result.events_at_last_bind:,}",
        )
    console.print(table)
    console.print(f"{OURS.title} binds at {rates[OURS] / rates[PEER]:.2f}x the rate of {PEER.title}.", style="bold")


def measure(contender: Contender, workload: Workload) -> Result:
    with open_sandbox() as sandbox:
        scheduler = contender.prepare(sandbox)
        namespace = Namespace(sandbox.api, "bench")
        pods = (pod | {"spec": pod["spec"] | {"schedulerName": contender.scheduler_name}} for pod in workload.pods)
        with ThreadPoolExecutor(_CREATORS) as creators:
            list(creators.map(sandbox.kubelet.register, workload.nodes))
            list(creators.map(namespace.create, pods))
        version = sandbox.api.get(namespace.pods_path, limit="1")["metadata"]["resourceVersion"]
        started = time.monotonic()
        scheduler.launch()
        times = bind_times(sandbox.api, namespace, version, len(workload.pods), scheduler)
        events = sandbox.api.get(f"/apis/events.k8s.io/v1/namespaces/{namespace.name}/events", limit="1")
    return Result(
        pods_per_second=(len(times) - 1) / (times[-1] - times[0]),
        seconds_to_first_bind=times[0] - started,
        seconds_to_last_bind=times[-1] - started,
        events_at_last_bind=len(events["items"]) + events["metadata"].get("remainingItemCount", 0),
    )


def bind_times(api: BlockingClient, namespace: Namespace, version: str, count: int, scheduler: Process) -> list[float]:
    """When a watch showed each pod as bound, in order."""
    seen: dict[str, float] = {}
    while True:
        before = len(seen)
        for _, pod in api.watch(namespace.pods_path, fieldSelector="spec.nodeName!=", resourceVersion=version):
            version = pod["metadata"]["resourceVersion"]
            seen.setdefault(pod["metadata"]["uid"], time.monotonic())
            if len(seen) == count:
                return list(seen.values())
        if len(seen) == before:
            raise SandboxError(
                f"{scheduler.name} stalled after {before} of {count} pods; its log ends:\n{scheduler.log_tail()}"
            )

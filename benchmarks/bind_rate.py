"""How fast a backlog of plain pods is bound."""

from rich.console import Console

from benchmarks.race import Workload, race
from yk_shim.kube.blocking import Json
from yk_shim.model import keys
from yk_shim.sandbox import objects

_PODS_PER_APPLICATION = 100
_BACKLOG = 10_000
ROUNDS = 3


def bind_rate(scale: float, console: Console) -> None:
    race(Workload(nodes(1000 * scale), pods(4000 * scale)), console)


def backlog_1000(scale: float, console: Console) -> None:
    blocked = pods(_BACKLOG * scale, "blocked", nodeSelector={"no-node": "has-this"})
    race(Workload(nodes(1000 * scale), pods(_BACKLOG * scale), blocked), console, rounds=ROUNDS, limit=True)


def backlog_5000(scale: float, console: Console) -> None:
    race(Workload(nodes(5000 * scale), pods(_BACKLOG * scale)), console, rounds=ROUNDS, limit=True)


def nodes(count: float) -> list[Json]:
    return [objects.node(f"node-{number}") for number in range(round(count))]


def pods(count: float, prefix: str = "pod", **spec: object) -> list[Json]:
    made = []
    for number in range(round(count)):
        pod = objects.pod(f"{prefix}-{number}", labels={keys.APP_ID: f"{prefix}-{number // _PODS_PER_APPLICATION}"})
        made.append(pod | {"spec": pod["spec"] | spec})
    return made

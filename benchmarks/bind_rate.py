"""How fast a backlog of plain pods is bound."""

from rich.console import Console

from benchmarks.race import Workload, race
from yk_shim.model import keys
from yk_shim.sandbox import objects

_NODES = 1000
_PODS = 4000
_PODS_PER_APPLICATION = 100


def bind_rate(scale: float, console: Console) -> None:
    nodes = [objects.node(f"node-{number}") for number in range(round(_NODES * scale))]
    pods = [
        objects.pod(f"pod-{number}", labels={keys.APP_ID: f"app-{number // _PODS_PER_APPLICATION}"})
        for number in range(round(_PODS * scale))
    ]
    race(Workload(nodes, pods), console)

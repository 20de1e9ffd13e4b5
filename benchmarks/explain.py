"""What an explanation costs in a large, full cluster, against building the engine's state for that cluster."""

import time
from datetime import UTC, datetime

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.engine import document, loaded_driver
from yk_shim.api.replies.explanation import Explanation
from yk_shim.api.slices import encode, take_slice
from yk_shim.api.views.explain import explain as explain_pod
from yk_shim.engine.engine import SLICE
from yk_shim.model import keys
from yk_shim.model.events import Seen
from yk_shim.model.objects import Pod
from yk_shim.runtime.driver import Driver
from yk_shim.sandbox import objects

_NODES, _PODS_PER_NODE, _PODS_PER_APPLICATION = 5000, 20, 25
_WAITING = 500
# Twenty of these fill a node's 16 cores.
_CPU = "800m"


def explain(scale: float, console: Console) -> None:
    nodes = max(1, round(_NODES * scale))
    driver = loaded_driver(nodes, document([{"name": "open"}, {"name": "capped", "resources": {"max": {"memory": 1}}}]))
    running = [
        _pod(driver, f"running-{n}", f"app-{n // _PODS_PER_APPLICATION}", "open", _CPU, nodeName=f"node-{n % nodes}")
        for n in range(nodes * _PODS_PER_NODE)
    ]
    waiting = [
        _pod(driver, f"{queue}-{n}", queue, queue, cpu)
        for queue, cpu in (("open", _CPU), ("capped", "0"))
        for n in range(_WAITING)
    ]
    started = time.perf_counter()
    driver.step([*running, *waiting], driver.now(), SLICE)
    while driver.engine.has_work():
        driver.step([], driver.now(), SLICE)
    building = time.perf_counter() - started

    console.print(f"\nExplanations with {len(running):,} pods on {nodes:,} full nodes", style="bold")
    figures = ("Time", "Of building the state", "Longest slice")
    table = Table("Pod", *(Column(title, justify="right") for title in figures), "Remedy", box=box.SIMPLE_HEAD)
    for name in ("running-0", "capped-0", f"capped-{_WAITING - 1}", "open-0", f"open-{_WAITING - 1}"):
        found, slices = _ask(driver, name)
        remedy = found.remedy
        advice = "; ".join(change.message for change in remedy.changes) if remedy else ""
        advice += " (not rehearsed)" if remedy and not remedy.rehearsed else ""
        total = sum(slices)
        table.add_row(name, f"{total:.2f} s", f"{total / building:.0%}", f"{max(slices) * 1000:.0f} ms", advice)
    console.print(table)


def _ask(driver: Driver, name: str) -> tuple[Explanation, list[float]]:
    pieces, text, slices, done = encode(explain_pod(driver.engine, "bench", name, driver.now())), b"", [], False
    while not done:
        started = time.perf_counter()
        part, done = take_slice(pieces)
        slices.append(time.perf_counter() - started)
        text += part
    return msgspec.json.decode(text, type=Explanation), slices


def _pod(driver: Driver, name: str, app_id: str, queue: str, cpu: str, **spec: str) -> Seen:
    pod = objects.pod(name, labels={keys.APP_ID: app_id, keys.QUEUE: f"root.{queue}"}, cpu=cpu)
    created = datetime.fromtimestamp(driver.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    pod["metadata"] |= {"namespace": "bench", "uid": name, "resourceVersion": "1", "creationTimestamp": created}
    pod["spec"] |= spec
    return Seen(msgspec.convert(pod, Pod))

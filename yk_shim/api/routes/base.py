"""What a route is, and the request that it is given."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import unquote

from yk_shim.api.errors import RequestError, not_found
from yk_shim.api.source import Source
from yk_shim.api.views.units import PARTITION
from yk_shim.config.queues import names
from yk_shim.config.settings import Settings
from yk_shim.core.queues import queue as core
from yk_shim.core.state import State
from yk_shim.engine.engine import Engine
from yk_shim.model.text import quoted

T = TypeVar("T")
STATUSES = ("new", "accepted", "running", "completing", "failing", "resuming")


@dataclass(frozen=True)
class Ask:
    """One request. `given` has the parameters of its path and its query."""

    source: Source
    given: Mapping[str, str]

    def ready_source(self) -> Source:
        if not self.source.engine.ready:
            raise RequestError(503, "The scheduler has not read the cluster yet; /readyz says why")
        return self.source

    @property
    def engine(self) -> Engine:
        return self.ready_source().engine

    @property
    def state(self) -> State:
        return self.engine.state

    def partition(self) -> State:
        if self.given["partition"] != PARTITION:
            raise not_found("Partition")
        return self.state

    def queue(self) -> core.Queue:
        state, path = self.partition(), unquote(self.given["queue"])
        if not all(map(names.is_queue_name, path.split("."))):
            raise RequestError(400, f"Invalid queue name {quoted(path)}: in each level, {names.QUEUE_NAME_RULE}")
        return found(state.queues.by_path.get(path.lower()), "Queue")

    def status(self) -> str:
        status = self.given.get("status", "").lower()
        if status and status not in STATUSES:
            raise RequestError(400, f"Invalid status {quoted(status)}: use one of {', '.join(STATUSES)}")
        return status

    def number(self, name: str, default: int) -> int:
        text = self.given.get(name, "")
        if text and not (re.fullmatch("[0-9]{1,20}", text) and int(text) < 2**64):
            raise RequestError(400, f"Invalid {name} {quoted(text)}: write a whole number, 0 or more")
        return int(text) if text else default

    def event_settings(self) -> Settings:
        if not self.source.settings.track_events:
            raise RequestError(500, "Event tracking is disabled")
        return self.source.settings


def found(subject: T | None, kind: str) -> T:
    if subject is None:
        raise not_found(kind)
    return subject


@dataclass(frozen=True)
class Route:
    """`view` runs on the loop, and gives a `reply` or Work that returns one."""

    path: str
    summary: str
    reply: object
    view: Callable[[Ask], object]
    query: tuple[str, ...] = ()
    # What its parameters mean, for those that no other route has.
    meanings: Mapping[str, str] = field(default_factory=dict)
    # How many of its replies may be in the making at once, if each takes much memory.
    at_once: int | None = None
    # Whether those who poll it may be given one another's replies. Its view must then give Work.
    shared: bool = False

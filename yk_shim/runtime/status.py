"""Gathering the status that probes and metrics read."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from yk_shim.api.status import Status
from yk_shim.engine.engine import Engine
from yk_shim.kube.watch import Watch
from yk_shim.kube.writer import RANKS, Writer
from yk_shim.model.resources import PODS
from yk_shim.model.text import printable
from yk_shim.runtime.configuration import Configuration

# A restart seldom mends a lost watch, and costs a full list. So it is the last resort.
_UNHEALTHY_AFTER_SECONDS = 600.0


def status_of(
    engine: Engine, configuration: Configuration, watches: Sequence[Watch[Any]], writer: Writer | None
) -> Status:
    now, state, intake = time.monotonic(), engine.state, engine.pods.intake
    lost = [(now - watch.stale_since, watch.path) for watch in watches if watch.lists and watch.stale_since]
    seconds, path = max(lost, default=(0.0, ""))
    stale = f"the view of {path} has been out of date for {seconds:.0f} s" if lost else None
    lists: Counter[str] = Counter()
    for watch in watches:
        lists[watch.path.rpartition("/")[2]] += watch.lists
    waiting, placed = state.queues.root.pending.get(PODS, 0), state.queues.root.account.used.get(PODS, 0)
    return Status(
        published=now,
        not_ready=stale if engine.ready else _why_not_started(configuration),
        unhealthy=stale if seconds > _UNHEALTHY_AFTER_SECONDS else None,
        config_valid=not configuration.problems,
        policy_mode=engine.surroundings.settings.metadata_policy.mode if engine.ready else None,
        nodes=len(state.nodes.table),
        applications=len(state.applications),
        pods={"held": len(state.tasks) - waiting - placed, "waiting": waiting, "placed": placed},
        bound=engine.pods.bound,
        rejections=dict(intake.rejections.by_reason),
        warnings={"app-id": 0, "queue": 0, **intake.warnings},
        writes=dict(writer.outcomes) if writer else {},
        queued_writes={rank: writer.queued(rank) if writer else 0 for rank in RANKS},
        lists=lists,
    )


def _why_not_started(configuration: Configuration) -> str:
    if configuration.in_force is None and configuration.problems:
        return printable(f"no usable configuration yet: {'; '.join(configuration.problems)}")
    return "reading the cluster"

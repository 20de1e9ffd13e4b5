"""What the event loop publishes for probes and metrics, so that they never wait for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Status:
    """`published` is on the monotonic clock. Each fault is None when there is none."""

    published: float
    not_ready: str | None = "starting"
    unhealthy: str | None = None
    config_valid: bool = True
    policy_mode: str | None = None
    nodes: int = 0
    applications: int = 0
    pods: Mapping[str, int] = field(default_factory=dict)
    bound: int = 0
    rejections: Mapping[str, int] = field(default_factory=dict)
    warnings: Mapping[str, int] = field(default_factory=dict)
    writes: Mapping[tuple[str, str], int] = field(default_factory=dict)
    queued_writes: Mapping[str, int] = field(default_factory=dict)
    lists: Mapping[str, int] = field(default_factory=dict)

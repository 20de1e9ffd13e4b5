"""What a scheduler in shadow mode has found."""

from typing import Annotated

from msgspec import Meta

from yk_shim.api.replies.base import Nanoseconds, Reply
from yk_shim.engine.shadow.findings import Cause, Kind


class ShadowFinding(Reply):
    kind: Kind
    cause: Cause
    time: Nanoseconds
    namespace: str
    pod: str
    uid: str
    node: Annotated[str, Meta(description="Where the pod was bound, or where we would put it.")]
    message: str
    application_id: str = ""
    queue: str = ""
    resolved: Nanoseconds | None = None
    resolution: str = ""


class ShadowCounts(Reply):
    bound: int
    waiting: int


class ShadowReport(Reply):
    """A scheduler that is no shadow gives only `shadow` and an empty list."""

    shadow: bool
    findings: Annotated[list[ShadowFinding], Meta(description="The open ones, then the others; newest first.")]
    grace_seconds: float | None = None
    judged: Annotated[int, Meta(description="Binds that were compared with our rules.")] | None = None
    inconclusive: Annotated[int, Meta(description="Binds that could not be.")] | None = None
    found: ShadowCounts | None = None
    open: Annotated[int, Meta(description="Findings of pods that still wait.")] | None = None

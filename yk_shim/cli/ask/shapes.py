"""As much of the scheduler's replies as is shown.

These are not the types in `api/replies`, which refuse what they do not know: the scheduler may be newer than we are.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct, field

Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Amounts = Mapping[str, Int64]


class _Shape(Struct, rename="camel"):
    pass


class Source(_Shape):
    kind: str
    key: str
    value: str
    outcome: str


class Origin(_Shape):
    value: str = ""
    message: str = ""
    sources: Sequence[Source] = ()


class Placement(_Shape):
    message: str = ""
    passed_over: Sequence[str] = ()


class Cause(_Shape):
    cause: str
    nodes: int


class Blocker(_Shape):
    message: str
    resource: str = ""
    needed: int = 0
    used: int = 0
    max: int = 0
    nodes: int = 0
    causes: Sequence[Cause] = ()


class Place(_Shape):
    message: str


class Holder(_Shape):
    application: str = ""
    namespace: str = ""
    queue: str = ""
    user: str = ""
    pods: int = 0
    holds: Amounts = field(default_factory=dict)


class Room(_Shape):
    message: str
    holders: Sequence[Holder] = ()
    more: int = 0


class Change(_Shape):
    kind: str = ""
    message: str = ""


class Remedy(_Shape):
    changes: Sequence[Change] = ()
    rehearsed: bool = False
    message: str = ""


class Explanation(_Shape):
    namespace: str
    name: str
    state: str
    message: str
    application: Origin
    queue: Origin
    since: Int64 = 0
    request: Amounts = field(default_factory=dict)
    user: str = ""
    node: str = ""
    placement: Placement | None = None
    blockers: Sequence[Blocker] = ()
    place: Place | None = None
    room: Room | None = None
    remedy: Remedy | None = None


class Queue(_Shape):
    path: str
    depth: int
    used: Amounts
    guaranteed: Amounts
    max: Amounts
    pending: Amounts
    running_applications: int
    max_applications: int = 0
    dynamic: bool = False
    draining: bool = False


class Gang(_Shape):
    size: int
    placed: int
    started: bool


class Application(_Shape):
    id: str
    state: str
    queue: str
    namespace: str
    user: str
    submitted: Int64
    running: int
    waiting: int
    used: Amounts
    message: str = ""
    gang: Gang | None = None


Row = TypeVar("Row")


class Page(_Shape, Generic[Row]):
    total: int
    rows: Sequence[Row]

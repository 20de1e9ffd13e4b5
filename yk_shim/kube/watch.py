"""Following one kind of object: a paged list, then a watch, for as long as the process lives.

Receivers must act on state, not on transitions: after a new list they see every object again, and the
states in between are lost.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from yk_shim.kube.backoff import retry_delay
from yk_shim.kube.client import ApiClient
from yk_shim.kube.errors import ApiError, ClusterError
from yk_shim.model.objects import KubeObject, ObjectMeta

log = logging.getLogger(__name__)
T = TypeVar("T", bound=KubeObject)

_PAGE_SIZE = 500
# Only the server enforces a watch's time limit, so silence past it means that the connection is dead.
_SILENCE_MARGIN_SECONDS = 5.0


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class _Change(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Status(msgspec.Struct):
    code: int = 500
    message: str = ""


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_change = msgspec.json.Decoder(_Change).decode
_decode_metadata = msgspec.json.Decoder(KubeObject).decode


class Watch(Generic[T]):
    """Calls `on_seen` with each object as it appears or changes, and `on_gone` with the identity of each that goes.

    An object replaced by another of the same name may be seen before the old one is gone: compare UIDs.
    """

    def __init__(
        self,
        client: ApiClient,
        path: str,
        kind: type[T],
        *,
        on_seen: Callable[[T], None],
        on_gone: Callable[[ObjectMeta], None],
        timeout_seconds: Callable[[], int],
        field_selector: str = "",
    ) -> None:
        self.path = path
        self.listed = asyncio.Event()
        self.lists = 0
        self.stale_since: float | None = time.monotonic()
        self._client = client
        self._decode = msgspec.json.Decoder(kind).decode
        self._on_seen, self._on_gone = on_seen, on_gone
        self._timeout_seconds = timeout_seconds
        self._selector = {"fieldSelector": field_selector} if field_selector else {}
        self._names: dict[str, tuple[str, str]] = {}
        self._version: str | None = None
        self._failures = 0

    async def run(self) -> None:
        """Until cancelled. A refusal of the first list is raised, since waiting will not mend RBAC."""
        while True:
            try:
                if self._version is None:
                    await self._list()
                await self._watch()
            except ClusterError as error:
                await self._recover(error)
            except msgspec.DecodeError as error:
                self._version = None
                await self._recover(ClusterError(f"the reply cannot be read: {error}"))

    async def _recover(self, error: ClusterError) -> None:
        status = error.status if isinstance(error, ApiError) else None
        if status == 403 and not self.listed.is_set():
            raise ClusterError(f"{error}; grant the roles of the Helm chart to this account") from error
        # The first means that our version is too old; the second that it is ahead of a restored etcd.
        if status == 410 or "Too large resource version" in str(error):
            self._version = None
        self.stale_since = self.stale_since or time.monotonic()
        self._failures += 1
        delay = retry_delay(self._failures, error, first=0.4, longest=10.0)
        log.warning("watch of %s: %s; trying again in %.1f s", self.path, error, delay)
        await asyncio.sleep(delay)

    async def _list(self) -> None:
        # No resourceVersion: any other choice may miss recent binds.
        params = {"limit": str(_PAGE_SIZE), **self._selector}
        present: set[str] = set()
        while True:
            page = _decode_page(await self._client.request("GET", self.path, params=params, seconds=70))
            present.update(self._deliver(item).uid for item in page.items or ())
            if not page.metadata.next_page:
                break
            params["continue"] = page.metadata.next_page
        # Only a complete list shows what was deleted while we were not watching.
        for uid in [uid for uid in self._names if uid not in present]:
            self._forget(uid)
        self._version = page.metadata.resource_version
        self.lists += 1
        self.stale_since = None
        self.listed.set()

    async def _watch(self) -> None:
        seconds, started, version = self._timeout_seconds(), time.monotonic(), self._version
        params = {
            "watch": "true",
            "resourceVersion": version or "",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
            **self._selector,
        }
        silence = seconds + _SILENCE_MARGIN_SECONDS
        async with self._client.stream(self.path, params, silence_seconds=silence) as chunks:
            self.stale_since = None
            unfinished = b""
            async for chunk in chunks:
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in filter(None, lines):
                    self._apply(_decode_change(line))
                await asyncio.sleep(0)  # Buffered chunks arrive without suspending, which would starve the loop.
        if self._version == version and time.monotonic() - started < 0.5:
            raise ClusterError("the connection was closed at once")
        self._failures = 0

    def _apply(self, change: _Change) -> None:
        if change.type == "ERROR":
            status = msgspec.json.decode(change.object, type=_Status)
            raise ApiError(status.code, status.message)
        if change.type in ("ADDED", "MODIFIED"):
            metadata = self._deliver(change.object)
        else:
            metadata = _decode_metadata(change.object).metadata
            if change.type == "DELETED":
                self._forget(metadata.uid)
        self._version = metadata.resource_version
        self._failures = 0

    def _deliver(self, raw: msgspec.Raw) -> ObjectMeta:
        try:
            seen = self._decode(raw)
        except msgspec.ValidationError as error:
            metadata = _decode_metadata(raw).metadata
            log.error("skipping %s/%s of %s: %s", metadata.namespace, metadata.name, self.path, error)
            return metadata
        metadata = seen.metadata
        self._names[metadata.uid] = metadata.namespace, metadata.name
        self._on_seen(seen)
        return metadata

    def _forget(self, uid: str) -> None:
        if uid in self._names:
            namespace, name = self._names.pop(uid)
            self._on_gone(ObjectMeta(name=name, namespace=namespace, uid=uid))

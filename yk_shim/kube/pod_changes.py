"""Creating, deleting and evicting pods. Each is repeated until its outcome is known.

The writer gives them workers apart from the binds', so that a gang's burst of creations delays no bind.
"""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from yk_shim.kube import writes
from yk_shim.kube.backoff import retry_delay
from yk_shim.kube.client import ApiClient
from yk_shim.kube.errors import ApiError, ClusterError, is_transient
from yk_shim.kube.throttle import Throttle
from yk_shim.model.effects import CreatePod, DeletePod, Evict
from yk_shim.model.events import CreateRefused, EvictionRefused

log = logging.getLogger(__name__)

CREATE, DELETE, EVICT = _KINDS = ("create", "delete", "evict")
_KIND_OF = {CreatePod: CREATE, DeletePod: DELETE, Evict: EVICT}


class _Occasion:
    """The pod that gives a change its point: a victim, or the owner of a new pod."""

    gone = False


@dataclass(eq=False, slots=True)
class _Change:
    effect: CreatePod | DeletePod | Evict
    occasion: _Occasion
    failures: int = 0


@dataclass(frozen=True, slots=True)
class Reports:
    """How the writer hears of what happens here."""

    outcomes: Counter[tuple[str, str]]
    answer: Callable[[CreateRefused | EvictionRefused], None]
    note_failure: Callable[[str, str, ClusterError], None]
    requeued: Callable[[], None]


class PodChanges:
    def __init__(self, client: ApiClient, throttle: Throttle, reports: Reports) -> None:
        self._client, self._throttle, self._reports = client, throttle, reports
        self.queued: dict[str, deque[_Change]] = {kind: deque() for kind in _KINDS}
        self._occasions: WeakValueDictionary[str, _Occasion] = WeakValueDictionary()

    def add(self, effect: CreatePod | DeletePod | Evict) -> None:
        uid = writes.owner_uid(effect) if isinstance(effect, CreatePod) else effect.pod.uid
        self.queued[_KIND_OF[type(effect)]].append(_Change(effect, self._occasions.setdefault(uid, _Occasion())))

    def pod_gone(self, uid: str) -> None:
        """It may only have finished. So a deletion still goes out, but an eviction would now destroy its result."""
        if occasion := self._occasions.get(uid):
            occasion.gone = True

    async def write_next(self, kind: str) -> None:
        change = self.queued[kind].popleft()
        effect, reports = change.effect, self._reports
        await self._throttle.wait()
        try:
            if isinstance(effect, CreatePod):
                outcome = await self._create(effect, change)
            elif isinstance(effect, DeletePod):
                outcome = "ok" if await writes.delete_pod(self._client, effect.pod) else "outdated"
            else:
                outcome = "outdated" if change.occasion.gone else await self._evict(effect, change)
        except ClusterError as error:
            change.failures += 1
            pod = f"{effect.namespace}/{effect.name}" if isinstance(effect, CreatePod) else effect.pod
            reports.note_failure(kind, f"pod {pod}", error)
            delay = retry_delay(change.failures, error, first=0.2, longest=10.0 if _may_pass(error) else 60.0)
            asyncio.get_running_loop().call_later(delay, self._repeat, kind, change)
        else:
            reports.outcomes[kind, outcome] += 1

    def _repeat(self, kind: str, change: _Change) -> None:
        self.queued[kind].append(change)
        self._reports.requeued()

    async def _create(self, create: CreatePod, change: _Change) -> str:
        """Raises while the outcome is unknown."""
        try:
            await writes.post_pod(self._client, create)
        except ApiError as error:
            # A broken admission webhook answers 500 for ever. Without an end, each run of a job would add more tries.
            if _may_pass(error) and not change.occasion.gone:
                raise
            # Admission comes before storage, so the pod of an earlier try may be what fills a ResourceQuota.
            if change.failures and await writes.read_pod(self._client, create.namespace, create.name):
                return "ok"
            self._reports.answer(CreateRefused(create.namespace, create.name, error.message))
            return "refused"
        return "ok"

    async def _evict(self, evict: Evict, change: _Change) -> str:
        """Raises while the outcome is unknown. Each step is safe to repeat."""
        marked = change.failures > 0
        try:
            await writes.mark_victim(self._client, evict)
            marked = True
            await self._throttle.wait()
            if not await writes.delete_pod(self._client, evict.pod):
                return "outdated"
        except ApiError as error:
            if is_transient(error):
                raise
            stored = await writes.read_pod(self._client, evict.pod.namespace, evict.pod.name)
            if stored is None or stored.metadata.uid != evict.pod.uid:
                return "outdated"
            if marked:
                await self._unmark(evict)
            self._reports.answer(EvictionRefused(evict.pod.uid, error.message))
            return "refused"
        log.info("evicted pod %s: %s", evict.pod, evict.message)
        return "ok"

    async def _unmark(self, evict: Evict) -> None:
        """Left in place, the condition would make a Job overlook the pod's next real failure."""
        try:
            await writes.unmark_victim(self._client, evict.pod)
        except ApiError as error:
            if is_transient(error):
                raise
            # Kubernetes' disruption controller clears a stale condition after two minutes.
            self._reports.note_failure(EVICT, f"pod {evict.pod}", error)


def _may_pass(error: ClusterError) -> bool:
    """A ResourceQuota answers 409 when several creations race to update its usage."""
    return is_transient(error) or (isinstance(error, ApiError) and error.status == 409)

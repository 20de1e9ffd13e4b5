"""Following a kind that the cluster need not have, or that we need not be allowed to read."""

import asyncio
import logging
from collections.abc import Callable

from yk_shim.kube.client import ApiClient
from yk_shim.kube.errors import ApiError, ClusterError
from yk_shim.kube.watch import T, Watch
from yk_shim.model.objects import ObjectMeta

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5.0
_PROBLEMS = {404: "the cluster has no resource {}", 403: "the scheduler may not list and watch {}"}


class OptionalWatch(Watch[T]):
    """While there is a `problem` it knows no objects. `on_problem` also hears when that is over, with no text."""

    def __init__(
        self,
        client: ApiClient,
        path: str,
        kind: type[T],
        *,
        on_seen: Callable[[T], None],
        on_gone: Callable[[ObjectMeta], None],
        timeout_seconds: Callable[[], int],
        label_selector: str = "",
        on_problem: Callable[[str], None] = lambda _: None,
    ) -> None:
        super().__init__(
            client,
            path,
            kind,
            on_seen=on_seen,
            on_gone=on_gone,
            timeout_seconds=timeout_seconds,
            label_selector=label_selector,
        )
        self.problem = ""
        # Set by the first list, or the first refusal of one.
        self.answered = asyncio.Event()
        self._on_problem = on_problem

    def forget_all(self) -> None:
        self.version = None
        for uid in list(self.known):
            self._forget(uid)

    async def _list(self) -> None:
        await super()._list()
        self._report("")
        self.answered.set()

    async def _recover(self, error: ClusterError) -> None:
        if isinstance(error, ApiError) and error.status in _PROBLEMS:
            self.forget_all()
            self._report(_PROBLEMS[error.status].format(self.resource))
            self.answered.set()
            await asyncio.sleep(_RETRY_SECONDS)
            return
        if not self.listed.is_set():  # For good, perhaps: a resource's conversion webhook may be down.
            self._report(f"the API server fails to list {self.resource}")
        await super()._recover(error)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.info("%s", f"{problem}; going on without" if problem else f"{self.resource} can now be read")
            self.problem = problem
            self._on_problem(problem)

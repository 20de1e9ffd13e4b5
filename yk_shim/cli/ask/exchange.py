"""One GET, bounded in time and size, to a server that may be anything at all."""

import http.client
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import urllib3

from yk_shim.kube.errors import ClusterError

T = TypeVar("T")
_MOST_BYTES = 64 * 2**20


class AskError(Exception):
    """Why there is no answer, in one line for the user."""


class _Complaint(msgspec.Struct):
    kind: str = ""
    status_code: int = 0
    message: str = ""


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    location: str = ""

    def decoded(self, shape: type[T]) -> T | None:
        """None if the body is anything else."""
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (ValueError, RecursionError):
            return None

    @property
    def scheduler_refusal(self) -> str:
        complaint = self._complaint()
        return complaint.message if complaint.status_code else ""

    @property
    def kubernetes_refusal(self) -> str:
        complaint = self._complaint()
        return complaint.message if complaint.kind == "Status" else ""

    def _complaint(self) -> _Complaint:
        return (self.status >= 400 and self.decoded(_Complaint)) or _Complaint()


def exchange(request: Callable[[], urllib3.BaseHTTPResponse], peer: str, seconds: float, hint: str = "") -> Answer:
    """`hint` ends the message if `peer` cannot be reached or stays silent."""
    outcome: Future[Answer] = Future()

    def run() -> None:
        try:
            reply = request()
            body = reply.read(_MOST_BYTES + 1)
            outcome.set_result(Answer(reply.status, body, reply.headers.get("Location", "")))
        except Exception as error:
            outcome.set_exception(error)

    # A socket's timeout bounds neither the look-up of a name nor a reply that trickles in.
    threading.Thread(target=run, daemon=True).start()
    try:
        answer = outcome.result(seconds)
    except (OSError, ValueError, urllib3.exceptions.HTTPError, ClusterError) as error:
        cause = _first_cause(error)
        if isinstance(cause, TimeoutError):
            raise AskError(f"{peer} did not answer in {seconds:g} s (--timeout){hint}") from error
        raise AskError(f"cannot reach {peer}: {_describe(cause)}{hint}") from error
    if len(answer.body) > _MOST_BYTES:
        raise AskError(f"{peer} sent more than {_MOST_BYTES // 2**20} MiB, which no scheduler would")
    return answer


def _first_cause(error: BaseException) -> BaseException:
    """The wrappers add only the addresses of Python objects."""
    while inner := error.__cause__ or next((each for each in error.args if isinstance(each, Exception)), None):
        error = inner
    return error


def _describe(cause: BaseException) -> str:
    if isinstance(cause, OSError):
        return cause.strerror or str(cause)
    if isinstance(cause, http.client.HTTPException):
        return "its reply is cut short or is not HTTP"
    return str(cause)[:200]

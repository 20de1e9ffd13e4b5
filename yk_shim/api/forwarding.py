"""A standby passes requests on to the leader, so that it does not matter which replica the Service picks."""

import http.client
import ipaddress
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from threading import BoundedSemaphore, Event, Thread
from urllib.parse import quote, urlsplit

from flask import Flask, Response, request

from yk_shim.api.errors import RequestError
from yk_shim.api.status import Status
from yk_shim.api.streaming import ExtraThread

_FORWARDED = "Yk-Shim-Forwarded"
# These describe the process that is asked.
_OWN_PATHS = frozenset(("/readyz", "/healthz", "/metrics", "/ws/v1/metrics", "/debug/stack"))
_REQUEST_HEADERS = ("Accept", "Accept-Encoding", "Content-Type", "If-None-Match", "If-Modified-Since")
_HOP_HEADERS = frozenset(("connection", "keep-alive", "transfer-encoding", "server", "date"))
_STREAM = "/ws/v1/events/stream"
_AT_ONCE = 200
_CHUNK_BYTES = 2**16
_CONNECT_SECONDS = 3.0
_ANSWER_SECONDS = 60.0
_LOOK_FOR_HANG_UP_SECONDS = 1.0


def forward_while_standby(app: Flask, status: Callable[[], Status], extra_thread: ExtraThread) -> None:
    places = BoundedSemaphore(_AT_ONCE)

    @app.before_request
    def forward() -> Response | None:
        current = status()
        if not current.standby or request.path in _OWN_PATHS:
            return None
        if _FORWARDED in request.headers or not _is_address(current.leader_address):
            raise RequestError(503, "This scheduler is a standby and knows no leader's address; try again")
        if not places.acquire(blocking=False):
            raise RequestError(503, "This standby is passing on too many requests; try again")
        with ExitStack() as held:
            held.callback(places.release)
            # However slow the leader is, probes find a free thread.
            held.enter_context(extra_thread())
            response = _ask(current.leader_address, held, lambda: status().leader_address == current.leader_address)
            response.call_on_close(held.pop_all().close)
            return response


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(f"//{text}")
        ipaddress.ip_address(parts.hostname or "")
        return parts.netloc == text and "@" not in text and bool(parts.port)
    except ValueError:
        return False


def _ask(address: str, held: ExitStack, still_leads: Callable[[], bool]) -> Response:
    query = quote(request.query_string, safe="%&=+")
    headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
    connection = http.client.HTTPConnection(address, timeout=_CONNECT_SECONDS)
    held.callback(connection.close)
    try:
        connection.connect()
        link = connection.sock
        link.settimeout(_ANSWER_SECONDS)
        target = quote(request.path) + (f"?{query}" if query else "")
        connection.request(request.method, target, request.get_data() or None, headers | {_FORWARDED: "1"})
        answer = held.enter_context(connection.getresponse())
    except (OSError, http.client.HTTPException) as error:
        raise RequestError(503, f"This standby cannot reach the leader at {address}: {error}; try again") from error
    hung_up = request.environ.get("waitress.client_disconnected", lambda: False)
    passed = [(name, value) for name, value in answer.getheaders() if name.lower() not in _HOP_HEADERS]
    if request.path == _STREAM and answer.status == 200:
        link.settimeout(None)
        ended = Event()
        held.callback(ended.set)
        Thread(target=_cut_unless, args=(lambda: still_leads() and not hung_up(), link, ended), daemon=True).start()
        return Response(_until_cut(answer), answer.status, passed)
    return Response(iter(lambda: answer.read1(_CHUNK_BYTES), b""), answer.status, passed)


def _cut_unless(wanted: Callable[[], bool], link: socket.socket, ended: Event) -> None:
    """A stream may be quiet for hours, and a read that has timed out cannot be resumed."""
    while not ended.wait(_LOOK_FOR_HANG_UP_SECONDS):
        if not wanted():
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)


def _until_cut(answer: http.client.HTTPResponse) -> Iterator[bytes]:
    with suppress(OSError, http.client.HTTPException):
        yield from iter(lambda: answer.read1(_CHUNK_BYTES), b"")

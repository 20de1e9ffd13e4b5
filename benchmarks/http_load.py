"""Repeats one HTTPS request on several connections, at a small fraction of a Flask server's cost for each."""

import re
import select
import socket
import ssl
import time
from contextlib import ExitStack
from dataclasses import dataclass

from yk_shim.sandbox.errors import SandboxError

_PATIENCE = 30
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Load:
    """`generator_share` is the part of one core that sending took: near 1, the generator was the limit."""

    per_second: float
    p99_seconds: float
    generator_share: float


def post_repeatedly(
    address: tuple[str, int], path: str, body: bytes, expected: bytes, connections: int, seconds: float
) -> Load:
    """Each connection sends again as soon as it is answered. Every reply must be a 200 that holds `expected`."""
    head = f"POST {path} HTTP/1.1\r\nHost: webhook\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    request = head.encode() + b"\r\n\r\n" + body
    # The server is our own child, with a certificate that it has just made.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with ExitStack() as stack:
            sockets = [
                stack.enter_context(context.wrap_socket(socket.create_connection(address, _PATIENCE)))
                for _ in range(connections)
            ]
            started, cpu = time.perf_counter(), time.process_time()
            latencies = _repeat(sockets, request, expected, until=started + seconds)
            elapsed, busy = time.perf_counter() - started, time.process_time() - cpu
    except OSError as error:
        raise SandboxError(f"the server stopped answering: {error!r}") from error
    return Load(len(latencies) / elapsed, sorted(latencies)[len(latencies) * 99 // 100], busy / elapsed)


def _repeat(sockets: list[ssl.SSLSocket], request: bytes, expected: bytes, until: float) -> list[float]:
    """A bare poll loop: asyncio's streams would take the cores from the server that is being measured."""
    poller = select.poll()
    by_number = {connection.fileno(): connection for connection in sockets}
    sent, received, latencies = {}, dict.fromkeys(by_number, b""), []
    for number, connection in by_number.items():
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection.setblocking(False)
        poller.register(number, select.POLLIN)
        sent[number] = time.perf_counter()
        connection.sendall(request)
    while sent:
        ready = poller.poll(_PATIENCE * 1000)
        if not ready:
            raise TimeoutError
        for number, _ in ready:
            try:
                more = by_number[number].recv(2**16)
            except ssl.SSLWantReadError:
                continue
            if not more:
                raise ConnectionResetError
            reply = received[number] = received[number] + more
            head, _, content = reply.partition(b"\r\n\r\n")
            length = _LENGTH.search(head)
            if length is None or len(content) < int(length[1]):
                continue
            if not head.startswith(b"HTTP/1.1 200") or expected not in content:
                raise SandboxError(f"the server gave an unexpected reply: {reply[:500]!r}")
            now = time.perf_counter()
            latencies.append(now - sent.pop(number))
            if now < until:
                sent[number], received[number] = now, b""
                by_number[number].sendall(request)
    return latencies

"""Serving the routes from threads of the scheduler's own process, which granian's launcher cannot do."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flask import Flask
from waitress.adjustments import Adjustments
from waitress.server import create_server
from waitress.task import ThreadedTaskDispatcher

from yk_shim.api.documents import MAX_DOCUMENT_BYTES
from yk_shim.api.reader import MAX_REQUESTS

# Those beyond what the REST API may take are for probes and metrics.
_THREADS = MAX_REQUESTS + 8
_CONNECTIONS = 400
# A thread that has more than this unsent waits for its client.
_UNSENT_BYTES = 2**20
_STALLED_CLIENT_SECONDS = 60


class HttpServer:
    """The threads end with the process: every route is read-only, so there is nothing to finish."""

    def __init__(self) -> None:
        self._threads = ThreadedTaskDispatcher()
        self._limits = Adjustments()
        self._extra = 0
        self._resizing = threading.Lock()

    def start(self, app: Flask, listener: socket.socket) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        logging.getLogger("waitress").setLevel(logging.WARNING)  # It reports each client that hangs up.
        _drop_stalled_clients(listener)
        server = create_server(
            app,
            _dispatcher=self._threads,
            sockets=[listener],
            ident="yk-shim",
            asyncore_use_poll=True,
            log_socket_errors=False,
            # Reading ahead is how it notices that the client of a quiet stream has gone.
            channel_request_lookahead=1,
            outbuf_high_watermark=_UNSENT_BYTES,
            # High enough that a large reply never spills into a file.
            outbuf_overflow=8 * _UNSENT_BYTES,
            # Up to here, a body that is too large gets our own message.
            max_request_body_size=2 * MAX_DOCUMENT_BYTES,
        )
        self._limits = server.adj
        self._resize(0)
        threading.Thread(target=server.run, name="http", daemon=True).start()

    @contextmanager
    def extra_thread(self) -> Iterator[None]:
        """With a connection, for a request that never ends."""
        self._resize(1)
        try:
            yield
        finally:
            self._resize(-1)

    def _resize(self, change: int) -> None:
        with self._resizing:
            self._extra += change
            self._threads.set_thread_count(_THREADS + self._extra)
            self._limits.connection_limit = _CONNECTIONS + self._extra


def _drop_stalled_clients(listener: socket.socket) -> None:
    """Waitress has no deadline for a write. Connections inherit these options."""
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (
        ("TCP_KEEPIDLE", _STALLED_CLIENT_SECONDS),
        ("TCP_USER_TIMEOUT", _STALLED_CLIENT_SECONDS * 1000),
    ):
        if hasattr(socket, name):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

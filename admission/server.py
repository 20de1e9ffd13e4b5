"""Serving a WSGI app over TLS with granian, inside this process, and changing the certificate with no failed call.

Granian's own launcher forks, which would part the app from the watches and reset the metrics at each reload. It also
binds with SO_REUSEPORT, which lets a second webhook share the port and drops queued connections when a worker stops.
So this module is given the listening socket and drives granian's worker class itself. That class is not public: check
this file when granian's version changes.

A worker keeps one certificate for life. To change it, a new worker starts on the same socket and the old one retires:
it accepts nothing more, asks each client to close, and stops once idle clients have had time to leave.
"""

import asyncio
import os
import socket
import tempfile
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from granian import _futures, _granian, wsgi
from granian.http import HTTP1Settings

from admission.tls.key_pair import KeyPair
from yk_shim.runtime.process import BACKLOG, StartError

# Reviews hold the GIL, so more threads only help while a body is still arriving.
_THREADS = 4
# The API server drops an idle connection after 90 s. If we closed it first, a review could be on its way.
_IDLE_SECONDS = 120
_STOP_SECONDS = 10


class Server:
    """Connections wait in the listener's backlog until the first certificate is given."""

    def __init__(self, app: WSGIApplication, listener: socket.socket) -> None:
        self._app = app
        self._listener = listener
        self._workers: list[_Worker] = []

    def serve_with(self, key_pair: KeyPair) -> None:
        worker = _Worker(self._app, self._listener, key_pair)
        if self._workers:
            self._workers[-1].retire()
        self._workers = [*(old for old in self._workers if not old.stopped.is_set()), worker]

    async def stop(self) -> None:
        """Lets the calls in progress finish."""
        await asyncio.gather(*(worker.stop() for worker in self._workers))


class _Worker:
    def __init__(self, app: WSGIApplication, listener: socket.socket, key_pair: KeyPair) -> None:
        self.stopped = asyncio.Event()
        self._app = app
        self._retired = False
        self._loop = asyncio.get_running_loop()
        self._signal = _granian.WorkerSignal()
        self._signal.add_cb(lambda: self._loop.call_soon_threadsafe(self.stopped.set))
        try:
            with tempfile.NamedTemporaryFile(prefix="yk-shim-", suffix=".pem") as file:
                file.write(key_pair.key + b"\n" + key_pair.certificate)
                file.flush()
                self._descriptor = os.dup(listener.fileno())  # Granian closes it.
                self._start(file.name)
        except OSError as error:
            raise StartError(f"cannot write the serving key: {error}; set TMPDIR to a writable folder") from error

    def _start(self, pem_path: str) -> None:
        native: Any = _granian  # Its type stubs are behind the code.
        self._native = native.WSGIWorker(
            worker_id=1,
            sock=(None, native.SocketHolder(self._descriptor, False, BACKLOG)),
            ipc=None,
            threads=1,
            blocking_threads=_THREADS,
            py_threads=_THREADS,
            py_threads_idle_timeout=30,
            backpressure=4 * BACKLOG,  # Counts connections, idle ones too.
            http_mode="1",
            http1_opts=HTTP1Settings(header_read_timeout=_IDLE_SECONDS * 1000),
            ssl_enabled=True,
            ssl_cert=pem_path,
            ssl_key=pem_path,
            ssl_protocol_min="tls1.2",
        )
        callback = wsgi._callback_wrapper(self._call, {})
        scheduler = _futures._new_cbscheduler(self._loop, callback, impl_asyncio=True)  # type: ignore[no-untyped-call]
        self._native.serve_mtr(scheduler, self._loop, self._signal)

    def _call(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def start_last_response(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            return start_response(status, [*headers, ("Connection", "close")], *rest)

        body = self._app(environ, start_last_response if self._retired else start_response)
        try:
            # Granian sends a list in one piece, and anything else through a slower stream.
            return list(body)
        finally:
            if hasattr(body, "close"):
                body.close()

    def retire(self) -> None:
        # Granian cannot stop accepting without closing its connections too, so it gets a socket that nobody calls.
        with tempfile.TemporaryDirectory(prefix="yk-shim-") as folder, socket.socket(socket.AF_UNIX) as unused:
            unused.bind(f"{folder}/s")
            unused.listen()
            unused.setblocking(False)
            os.dup2(unused.fileno(), self._descriptor, inheritable=False)
        self._retired = True
        self._loop.call_later(_IDLE_SECONDS, self._signal.set)

    async def stop(self) -> None:
        if not self.stopped.is_set():
            self._signal.set()
            await asyncio.wait([asyncio.ensure_future(self.stopped.wait())], timeout=_STOP_SECONDS)

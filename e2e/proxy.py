"""A proxy between the scheduler and the API server, which a test can make fail in chosen ways."""

import contextlib
import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from yk_shim.kube.credentials import Credentials


class Proxy:
    """`fault(method, path)` returns None to forward, "lose-reply", or a reply of its own as (status, headers, body).

    `on_watch(path, chunk)` returns what the scheduler gets of each chunk of a watch; None cuts the watch mid-line.
    """

    def __init__(self, kubeconfig, address):
        self.fault = lambda method, path: None
        self.on_watch = lambda path, chunk: chunk
        self.requests = []
        self.upstream = Credentials(kubeconfig)
        self.closed = threading.Event()
        self._server = ThreadingHTTPServer((address, 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.server_bind()
        self._server.server_activate()
        self._server.proxy = self
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

        config = json.loads(kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://{address}:{self._server.server_port}"}
        self.kubeconfig = kubeconfig.with_name("proxy.kubeconfig")
        self.kubeconfig.write_text(json.dumps(config))

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


def first_times(count, matches, fault):
    """A value for `Proxy.fault` that strikes the first requests whose path contains `matches`."""
    left = iter(range(count))
    return lambda method, path: fault if matches in path and next(left, None) is not None else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _relay(self):
        proxy = self.server.proxy
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append((self.command, self.path))
        fault = proxy.fault(self.command, self.path)
        if isinstance(fault, tuple):
            self._reply(*fault)
            return
        address = urlsplit(proxy.upstream.server).netloc
        upstream = http.client.HTTPSConnection(address, context=proxy.upstream.ssl_context, timeout=90)
        self.close_connection = True
        with contextlib.closing(upstream), contextlib.suppress(OSError, http.client.HTTPException):
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            if "watch=true" in self.path and reply.status == 200:
                self._stream(proxy, reply)
            elif fault != "lose-reply":
                self._reply(reply.status, {"Connection": "close"}, reply.read())

    do_GET = do_POST = do_PATCH = do_DELETE = _relay  # noqa: N815

    def _reply(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, proxy, reply):
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        swallowed = False
        while chunk := reply.read1():
            passed = proxy.on_watch(self.path, chunk)
            if passed is None:
                self.wfile.write(chunk[: chunk.find(b"\n") // 2])
                return
            swallowed |= not passed
            if not swallowed:
                self.wfile.write(passed)
        if swallowed:
            proxy.closed.wait(60)  # A dead peer never closes.

    def log_message(self, *_):
        pass

"""Serving the routes from threads of the scheduler's own process, which granian's launcher cannot do."""

import logging
import socket
import threading

from flask import Flask
from waitress.server import create_server

_THREADS = 8


def serve_in_background(app: Flask, listener: socket.socket) -> None:
    """The threads end with the process: every route is read-only, so there is nothing to finish."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(app, sockets=[listener], threads=_THREADS, ident="yk-shim", asyncore_use_poll=True)
    threading.Thread(target=server.run, name="http", daemon=True).start()

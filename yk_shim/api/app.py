"""The scheduler's HTTP routes."""

import time
from collections.abc import Callable

from flask import Flask, Response

from yk_shim.api.metrics.exposition import CONTENT_TYPE, Exposition
from yk_shim.api.status import Status

# Counting every pod of a very large cluster at start-up is the longest that the loop is rightly busy.
_STUCK_SECONDS = 120.0


def create_app(status: Callable[[], Status]) -> Flask:
    app = Flask(__name__, static_folder=None)
    exposition = Exposition(status)

    @app.get("/readyz")
    def ready() -> Response:
        return _probe(status().not_ready)

    @app.get("/healthz")
    def healthy() -> Response:
        current = status()
        silence = time.monotonic() - current.published
        return _probe(
            f"the event loop has not run for {silence:.0f} s" if silence > _STUCK_SECONDS else current.unhealthy
        )

    @app.get("/metrics")
    @app.get("/ws/v1/metrics")
    def metrics() -> Response:
        return Response(exposition.render(), content_type=CONTENT_TYPE)

    return app


def _probe(fault: str | None) -> Response:
    return Response(f"{fault or 'ok'}\n", status=503 if fault else 200, mimetype="text/plain")

"""The scheduler's Flask app. Probes and metrics read the published status, and so never wait for the loop."""

import time
from collections.abc import Callable

from flask import Blueprint, Flask, Response

from yk_shim.api.conventions import apply_conventions, plain, reply
from yk_shim.api.metrics.exposition import CONTENT_TYPE, Exposition
from yk_shim.api.status import Status

# Far longer than the loop is ever rightly busy, such as with a reload of the queues in a very large cluster.
_STUCK_SECONDS = 120.0


def create_app(status: Callable[[], Status], *more_routes: Blueprint) -> Flask:
    app = Flask(__name__, static_folder=None)
    apply_conventions(app)
    for routes in more_routes:
        app.register_blueprint(routes)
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
        return reply(exposition.render(), CONTENT_TYPE)

    return app


def _probe(fault: str | None) -> Response:
    return plain(fault or "ok", 503 if fault else 200)

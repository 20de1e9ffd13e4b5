"""Why one pod waits, or what became of it."""

from yk_shim.api.replies.explanation import Explanation
from yk_shim.api.routes.base import Route
from yk_shim.api.views.explain import explain

ROUTES = (
    Route(
        "/ws/v1/explain/{namespace}/{pod}",
        "Why a pod waits and what would let it run, or why it was rejected or preempted",
        Explanation,
        lambda ask: explain(ask.engine, ask.given["namespace"], ask.given["pod"], ask.source.now()),
        meanings={"namespace": "The pod's namespace.", "pod": "The pod's name."},
        at_once=2,
    ),
)

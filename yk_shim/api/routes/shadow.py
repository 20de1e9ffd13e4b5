"""What a scheduler in shadow mode has found."""

from yk_shim.api.replies.shadow import ShadowReport
from yk_shim.api.routes.base import Route
from yk_shim.api.views.shadow import shadow_report

ROUTES: tuple[Route, ...] = (
    Route(
        "/ws/v1/shadow",
        "Whether this scheduler is a shadow, and what it has found",
        ShadowReport,
        lambda ask: shadow_report(ask.source.engine, ask.number("limit", 100)),
        ("limit",),
        {"limit": "The most findings to give; 100 if omitted, and never more than 2,000."},
    ),
)

"""Pages of summaries, for the dashboard."""

from yk_shim.api.routes.base import Route

ROUTES: tuple[Route, ...] = ()

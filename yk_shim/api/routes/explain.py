"""Why one pod waits, or what became of it."""

from yk_shim.api.routes.base import Route

ROUTES: tuple[Route, ...] = ()

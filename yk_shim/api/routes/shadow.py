"""What a scheduler in shadow mode has found."""

from yk_shim.api.routes.base import Route

ROUTES: tuple[Route, ...] = ()

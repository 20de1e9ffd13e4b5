"""The routes that read the state: one table, from which both the server and the OpenAPI description are made."""

from yk_shim.api.routes import explain, overview, shadow, yunikorn
from yk_shim.api.routes.base import STATUSES, Ask, Route

__all__ = ["ROUTES", "STATUSES", "Ask", "Route"]

ROUTES = (*yunikorn.ROUTES, *explain.ROUTES, *overview.ROUTES, *shadow.ROUTES)

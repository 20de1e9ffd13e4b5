"""The OpenAPI description, made from the route table and the reply types."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from yk_shim import __version__
from yk_shim.api.replies.events import Event, StreamStart
from yk_shim.api.replies.scheduler import Config, Error, StateDump, Verdict
from yk_shim.api.routes import ROUTES, STATUSES

Json = dict[str, Any]
MOVED = {"/ws/v1/fullstatedump": "/debug/fullstatedump", "/ws/v1/stack": "/debug/stack"}

_TWICE = "It is percent-decoded twice, so send / as %252F."
_PARAMETERS = {
    "partition": "Always `default`.",
    "queue": f"The full path, such as `root.a`, in any case. {_TWICE}",
    "application": "The application's id. Send / as %252F.",
    "state": "`active`, `rejected` or `completed`, in any case.",
    "node": "The node's name.",
    "user": f"The user's name. {_TWICE}",
    "group": f"The group's name. {_TWICE}",
    "subtree": "With any value, the reply has `children`.",
    "status": f"Of active applications, only those in this state: {', '.join(STATUSES)}.",
    "start": "The id of the first event; 0 if omitted.",
    "count": "For a batch, the most events to give; for the stream, how many past events come first.",
}
_NUMBERS = ("start", "count", "offset", "limit")


class _Operation(NamedTuple):
    path: str
    summary: str
    # The type of the reply, by media type.
    replies: dict[str, object]
    query: tuple[str, ...] = ()
    meanings: Mapping[str, str] = {}


_JSON, _TEXT, _YAML = "application/json", "text/plain", "application/x-yaml"
_VALIDATE, _STREAM = "/ws/v1/validate-conf", "/ws/v1/events/stream"
_OPERATIONS = (
    *(_Operation(route.path, route.summary, {_JSON: route.reply}, route.query, route.meanings) for route in ROUTES),
    _Operation(
        "/ws/v1/config", "The configuration; YAML unless Accept is application/json", {_JSON: Config, _YAML: Json}
    ),
    _Operation(_VALIDATE, "Judge a queues.yaml; 200 also when it is invalid", {_JSON: Verdict}),
    _Operation(_STREAM, "Endless JSON lines: a StreamStart, then one Event each", {_JSON: Event}, ("count",)),
    _Operation("/ws/v1/openapi.json", "This description", {_JSON: Json}),
    _Operation("/ws/v1/metrics", "Prometheus metrics", {_TEXT: str}),
    _Operation("/metrics", "Prometheus metrics", {_TEXT: str}),
    _Operation("/readyz", "200 while the scheduler is ready, else 503 and the cause", {_TEXT: str}),
    _Operation("/healthz", "503 and the cause if the scheduler should be restarted", {_TEXT: str}),
    _Operation("/debug/fullstatedump", "Everything at once; unstable", {_JSON: StateDump}),
    _Operation("/debug/stack", "The stack of each thread; unstable", {_TEXT: str}),
)


def describe() -> Json:
    types = [Error, StreamStart, *(reply for operation in _OPERATIONS for reply in operation.replies.values())]
    found, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, found, strict=True))
    paths: Json = {each.path: {"get": _operation(each, schemas)} for each in _OPERATIONS}
    body = {"required": True, "content": {_YAML: {"schema": {"type": "string"}}}}
    paths[_VALIDATE] = {"post": paths[_VALIDATE]["get"] | {"requestBody": body}}
    paths[_STREAM]["get"]["responses"]["200"]["content"][_JSON] = {
        "schema": {"oneOf": [schemas[StreamStart], schemas[Event]]}
    }
    for path, target in MOVED.items():
        paths[path] = {"get": {"deprecated": True, "responses": {"301": {"description": f"Moved to {target}"}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "yk-shim scheduler", "version": __version__},
        "paths": paths,
        "components": {"schemas": components},
    }


def _operation(operation: _Operation, schemas: dict[object, Json]) -> Json:
    places = dict.fromkeys(re.findall(r"{(\w+)}", operation.path), "path") | dict.fromkeys(operation.query, "query")
    content = {media: {"schema": schemas[reply]} for media, reply in operation.replies.items()}
    refusal = {_TEXT: {"schema": schemas[str]}} if _TEXT in content else {_JSON: {"schema": schemas[Error]}}
    return {
        "summary": operation.summary,
        "parameters": [
            {
                "name": name,
                "in": place,
                "required": place == "path",
                "description": operation.meanings.get(name) or _PARAMETERS[name],
                "schema": {"type": "integer", "minimum": 0} if name in _NUMBERS else {"type": "string"},
            }
            for name, place in places.items()
        ],
        "responses": {
            "200": {"description": operation.summary, "content": content},
            "default": {"description": "Why the request was refused", "content": refusal},
        },
    }

"""YuniKorn's REST API on Flask. These functions run on the server's threads, and ask the loop for all state."""

import sys
import threading
import traceback
from functools import partial
from typing import cast

import msgspec
from flask import Blueprint, Response, request

from yk_shim.api import openapi
from yk_shim.api.conventions import moved, plain, reply
from yk_shim.api.documents import MAX_DOCUMENT_BYTES, Documents
from yk_shim.api.errors import RequestError
from yk_shim.api.reader import OnLoop, Places, Reader
from yk_shim.api.recent import RecentReplies
from yk_shim.api.routes import ROUTES, Ask, Route
from yk_shim.api.slices import Work
from yk_shim.api.source import Source
from yk_shim.api.streaming import ExtraThread, stream_events
from yk_shim.api.views.scheduler import dump


def rest_api(source: Source, on_loop: OnLoop, extra_thread: ExtraThread, patience: float = 10.0) -> Blueprint:
    """`patience` is how many seconds a request waits for its turn at something that is rationed."""
    api, reader, documents = Blueprint("rest", __name__), Reader(on_loop, patience), Documents(patience)
    description, recent = msgspec.json.encode(openapi.describe()), RecentReplies(source.now)
    rations = {each.path: Places(each.at_once, "requests of this kind", patience) for each in ROUTES if each.at_once}

    def read(route: Route, **path: str) -> Response:
        ask = Ask(source, {name: request.args[name] for name in route.query if name in request.args} | path)
        if route.shared:
            key = route.path, *ask.given.items()
            return reader.answer(lambda: recent.answer(key, lambda: cast(Work[object], route.view(ask))))
        return reader.answer(lambda: route.view(ask), rations.get(route.path))

    def shown_config(*, as_json: bool) -> bytes:
        with reader.requests.taken():
            document, entries = on_loop(lambda: (Ask(source, {}).state.queues.document, source.entries()))
            return documents.show(document, entries, as_json=as_json)

    for route in ROUTES:
        api.add_url_rule(route.path.replace("{", "<").replace("}", ">"), route.path, partial(read, route))
    for path, target in openapi.MOVED.items():
        api.add_url_rule(path, path, partial(moved, target))
    api.add_url_rule("/ws/v1/events/stream", "stream", partial(stream_events, source, reader, extra_thread))
    api.add_url_rule("/ws/v1/openapi.json", "openapi", partial(reply, description))
    api.add_url_rule("/debug/stack", "stack", _stacks)

    @api.get("/ws/v1/config")
    def config() -> Response:
        if request.headers.get("Accept") == "application/json":
            return reply(shown_config(as_json=True))
        return reply(shown_config(as_json=False), "application/x-yaml; charset=UTF-8")

    @api.post("/ws/v1/validate-conf")
    def validate() -> Response:
        with reader.requests.taken():
            return reply(msgspec.json.encode(documents.judge(_document())))

    @api.get("/debug/fullstatedump")
    def full_dump() -> Response:
        return reader.answer(partial(dump, source, shown_config(as_json=True)))

    return api


def _document() -> bytes:
    # The server has read the whole body by now, and gives its length even if it came in chunks.
    if (request.content_length or 0) > MAX_DOCUMENT_BYTES:
        raise RequestError(413, f"The body is larger than {MAX_DOCUMENT_BYTES // 2**20} MiB; use yk-shim check")
    return request.get_data()


def _stacks() -> Response:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    frames = sys._current_frames().items()
    return plain(
        "\n".join(f"thread {names.get(key, key)}:\n{''.join(traceback.format_stack(top))}" for key, top in frames)
    )

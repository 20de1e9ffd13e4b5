"""Serving one event stream, on a thread of its own."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack

from flask import Response, request

from yk_shim.api.conventions import JSON
from yk_shim.api.feed import Stream
from yk_shim.api.reader import Reader
from yk_shim.api.replies.events import StreamStart
from yk_shim.api.routes import Ask
from yk_shim.api.slices import Work, encode
from yk_shim.api.source import Source

# Gives the server one more thread for as long as it is entered.
ExtraThread = Callable[[], AbstractContextManager[None]]
_LOOK_FOR_HANG_UP_SECONDS = 1.0


def stream_events(source: Source, reader: Reader, extra_thread: ExtraThread) -> Response:
    ask, stream = Ask(source, request.args.to_dict()), Stream(request.remote_addr or "", source.now())
    hung_up = request.environ.get("waitress.client_disconnected", lambda: False)

    def subscribe() -> Work[StreamStart]:
        yield from source.feed.open(stream, ask.number("count", 0), ask.event_settings())
        return StreamStart(source.instance)

    def lines(start: bytes) -> Iterator[bytes]:
        yield start + b"\n"
        yield from reader.parts(stream.replay())
        while not (stream.ended or hung_up()):
            yield stream.take(_LOOK_FOR_HANG_UP_SECONDS)

    with ExitStack() as held, reader.requests.taken():
        held.callback(source.feed.release, stream)
        start = b"".join(reader.parts(encode(subscribe())))
        held.enter_context(extra_thread())
        # The second header keeps an nginx ingress from holding events back.
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        response = Response(lines(start), content_type=JSON, headers=headers)
        response.call_on_close(held.pop_all().close)
        return response

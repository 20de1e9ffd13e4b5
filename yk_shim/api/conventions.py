"""What holds for every route: headers, compression, errors and redirects, all as YuniKorn's clients know them."""

import zlib
from collections.abc import Iterable, Iterator
from urllib.parse import quote

import msgspec
from flask import Flask, Response, request
from werkzeug.exceptions import MethodNotAllowed

from yk_shim.api.errors import RequestError
from yk_shim.api.replies.scheduler import Error

JSON = "application/json; charset=UTF-8"
_GZIP_FROM_BYTES = 1400


def reply(body: bytes | Iterator[bytes], content_type: str = JSON) -> Response:
    """A body that comes in parts is taken to be long."""
    headers = {"Vary": "Accept-Encoding"}
    if request.accept_encodings["gzip"] and not (isinstance(body, bytes) and len(body) < _GZIP_FROM_BYTES):
        headers["Content-Encoding"] = "gzip"
        body = b"".join(_gzipped([body])) if isinstance(body, bytes) else _gzipped(body)
    return Response(body, content_type=content_type, headers=headers)


def plain(text: str, status: int = 200) -> Response:
    return Response(f"{text}\n", status=status, mimetype="text/plain")


def moved(path: str) -> Response:
    """After a 301, clients would repeat a POST as a GET."""
    response = plain("Moved", 301 if request.method == "GET" else 307)
    query = quote(request.query_string, safe="%&=+")
    response.headers["Location"] = quote(path) + (f"?{query}" if query else "")
    return response


def apply_conventions(app: Flask) -> None:
    app.url_map.merge_slashes = False

    def allowed(path: str) -> str:
        return ", ".join(sorted(set(app.url_map.bind("").allowed_methods(path)) - {"HEAD"}))

    @app.errorhandler(RequestError)
    def refused(error: RequestError) -> Response:
        body = msgspec.json.encode(Error(error.status, str(error), str(error)))
        return Response(body, error.status, {"Retry-After": "1"} if error.status == 503 else {}, content_type=JSON)

    @app.errorhandler(500)
    def failed(_: Exception) -> Response:
        return refused(RequestError(500, "Internal error; the scheduler's log has the cause"))

    @app.errorhandler(404)
    def unknown(_: Exception) -> Response:
        path = request.path.removesuffix("/")
        return moved(path) if path and path != request.path and allowed(path) else plain("404 page not found", 404)

    @app.errorhandler(MethodNotAllowed)
    def wrong_method(_: Exception) -> Response:
        return plain("Method Not Allowed", 405)

    @app.after_request
    def add_headers(response: Response) -> Response:
        headers = response.headers
        if request.method == "OPTIONS" or response.status_code == 405:
            headers["Allow"] = allowed(request.path)
        posts = request.url_rule is not None and "POST" in (request.url_rule.methods or ())
        headers["Access-Control-Allow-Origin"] = "*"
        headers["Access-Control-Allow-Methods"] = "OPTIONS, POST" if posts else "GET, OPTIONS"
        headers["Access-Control-Allow-Headers"] = "X-Requested-With,Content-Type,Accept,Origin"
        headers["X-Content-Type-Options"] = "nosniff"
        return response


def _gzipped(parts: Iterable[bytes]) -> Iterator[bytes]:
    # The fastest level already shrinks this JSON to less than a tenth.
    compressor = zlib.compressobj(level=1, wbits=31)
    for part in parts:
        yield compressor.compress(part)
    yield compressor.flush()

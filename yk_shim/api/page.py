"""Serving the dashboard's files. They are few and small, so they are read once."""

import hashlib
from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable

from flask import Blueprint, Response, request

from yk_shim.api.conventions import reply

# Not from `mimetypes`, which follows the host's tables: a browser refuses a module that has the wrong type.
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)


def dashboard_page() -> Blueprint:
    page = Blueprint("dashboard", __name__)
    for number, (path, file) in enumerate(_files(files("yk_shim.api") / "dashboard", "/dashboard")):
        if media := _TYPES.get(path.rpartition(".")[2]):
            body = file.read_bytes()
            send = partial(_send, body, f"{media}; charset=utf-8", hashlib.sha256(body).hexdigest()[:32])
            page.add_url_rule("/" if path == "/dashboard/index.html" else path, f"file-{number}", send)
    return page


def _files(folder: Traversable, path: str) -> Iterator[tuple[str, Traversable]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files(entry, f"{path}/{entry.name}")
        else:
            yield f"{path}/{entry.name}", entry


def _send(body: bytes, content_type: str, version: str) -> Response:
    response = reply(body, content_type)
    # A browser asks again each time, so that it never mixes the files of two versions after an upgrade.
    response.headers.update({"Cache-Control": "no-cache", "Content-Security-Policy": _POLICY})
    response.set_etag(version, weak=True)
    response.make_conditional(request)
    return response

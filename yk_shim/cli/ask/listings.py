"""Queues and applications, gathered page by page. Each row comes as we know it, and as it was sent."""

from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import Any, TypeVar

from yk_shim.cli.ask import shapes
from yk_shim.cli.ask.client import Client
from yk_shim.cli.ask.exchange import AskError
from yk_shim.model.text import did_you_mean, quoted

T = TypeVar("T")
_PAGE_ROWS = 200


def queues(client: Client, name: str | None) -> list[tuple[shapes.Queue, Any]]:
    """With the queues above it, whose limits also hold."""
    found = list(_queues(client, _full_path(name)))
    if name and not found:
        paths = [queue.path for queue, _ in islice(_queues(client, ""), 5 * _PAGE_ROWS)]
        alike = [path for path in paths if path.endswith(f".{name.lower()}")]
        close = did_you_mean(name, alike, 0) or did_you_mean(_full_path(name), paths, 0.8)
        raise AskError(f"there is no queue {quoted(_full_path(name))}{close}")
    return found


def applications(
    client: Client, *, status: str, queue: str | None, namespace: str | None, user: str | None, limit: int | None
) -> list[tuple[shapes.Application, Any]]:
    # The search narrows what is sent, but also matches parts of other fields.
    query = {"status": status, "queue": _full_path(queue), "search": f"{namespace or ''} {user or ''}"}
    rows = _rows(client, "applications", shapes.Page[shapes.Application], query, lambda app: (app.id, app.submitted))
    wanted = (row for row in rows if namespace in (None, row[0].namespace) and user in (None, row[0].user))
    found = list(islice(wanted, limit))
    if queue and not found:
        queues(client, queue)  # It raises, so that a misspelt queue does not look empty.
    return found


def _full_path(name: str | None) -> str:
    path = (name or "").lower()
    return path if path.partition(".")[0] in ("", "root") else f"root.{path}"


def _queues(client: Client, path: str) -> Iterator[tuple[shapes.Queue, Any]]:
    return _rows(client, "queues", shapes.Page[shapes.Queue], {"queue": path}, lambda queue: queue.path)


def _rows(
    client: Client, kind: str, shape: type[shapes.Page[T]], query: dict[str, str], key: Callable[[T], Hashable]
) -> Iterator[tuple[T, Any]]:
    """A newcomer pushes a row onto the next page, where it must not count again."""
    seen: set[Hashable] = set()
    offset = 0
    while True:
        page, whole = client.get(f"/ws/v1/overview/{kind}", shape, query | {"offset": offset, "limit": _PAGE_ROWS})
        yield from (pair for pair in zip(page.rows, whole["rows"], strict=True) if key(pair[0]) not in seen)
        seen.update(map(key, page.rows))
        offset += len(page.rows)
        if not page.rows or offset >= page.total:
            return

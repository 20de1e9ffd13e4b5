"""What the scheduler and the webhook share as processes: taking a port, and running until a signal comes."""

import asyncio
import logging
import signal
import socket
from collections.abc import Coroutine
from typing import Any

from yk_shim.kube.errors import ClusterError

log = logging.getLogger(__name__)

BACKLOG = 1024


class StartError(Exception):
    """The process cannot start as it was asked to. The message says what to change."""


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise StartError(f"cannot listen on {host}:{port}: {reason}; choose another address with --listen") from error


async def until_signal(work: Coroutine[Any, Any, None]) -> None:
    """Cancels the work at SIGTERM or SIGINT. A ClusterError or StartError in any of its tasks is raised bare."""
    task = asyncio.create_task(work)
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, task.cancel)
    try:
        await task
    except asyncio.CancelledError:
        log.info("stopping")
    except ExceptionGroup as group:
        first: Exception = group
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]
        if isinstance(first, ClusterError | StartError):
            raise first from None
        raise

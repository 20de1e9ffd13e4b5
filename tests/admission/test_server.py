"""The real granian server on loopback. These also show whether a new granian still fits `admission.server`."""

import asyncio
import http.client
import json
import ssl
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest

from admission.app import create_app
from admission.server import Server
from admission.tls.authorities import renew
from tests.admission.builders import Webhook, pod, review
from yk_shim.runtime.process import StartError, listen

REVIEW = json.dumps(review(pod()))


@pytest.fixture(scope="module")
def authorities():
    return renew({}, datetime.now(UTC))[0]


def issue(authority):
    return authority.issue("localhost", datetime.now(UTC))


def connect(listener, *trusted):
    context = ssl.create_default_context(cadata="".join(authority.pem.decode() for authority in trusted))
    context.check_hostname = False
    return closing(http.client.HTTPSConnection(*listener.getsockname(), context=context, timeout=30))


def post(connection, body=REVIEW):
    connection.request("POST", "/validate", body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


def serve(authority, scenario):
    """Runs `scenario(listener, swap)` on a thread while the server runs, and returns its result."""

    async def run():
        loop = asyncio.get_running_loop()

        async def swap(new):
            server.serve_with(issue(new))

        with listen("127.0.0.1", 0) as listener:
            server = Server(create_app(Webhook().state), listener)
            await swap(authority)
            try:
                return await asyncio.to_thread(
                    scenario, listener, lambda new: asyncio.run_coroutine_threadsafe(swap(new), loop).result()
                )
            finally:
                await server.stop()

    return asyncio.run(run())


def test_a_new_certificate_serves_new_connections_while_old_ones_finish(authorities):
    old, new = authorities

    def scenario(listener, swap):
        with connect(listener, old) as kept_open:
            assert post(kept_open)[0] == 200
            swap(new)
            for _ in range(10):
                with connect(listener, new) as connection:
                    assert post(connection)[0] == 200
            assert post(kept_open)[0] == 200
            assert kept_open.sock is None, "the old worker asks its client to close"

    serve(old, scenario)


def test_no_call_fails_while_certificates_change(authorities):
    def scenario(listener, swap):
        statuses, halfway = [], threading.Semaphore(0)

        def call():
            with connect(listener, *authorities) as connection:
                for number in range(60):
                    statuses.append(post(connection)[0])
                    if number % 20 == 0:
                        halfway.release()

        callers = [threading.Thread(target=call) for _ in range(3)]
        for caller in callers:
            caller.start()
        for turn in range(6):
            assert halfway.acquire(timeout=30)
            swap(authorities[turn % 2])
        for caller in callers:
            caller.join()
        return statuses

    assert serve(authorities[0], scenario) == [200] * 180


@pytest.mark.parametrize(
    ("body", "status", "text"),
    [
        pytest.param(REVIEW.rjust(7 * 2**20), 200, '"allowed":true', id="largest"),
        pytest.param(b" " * 20 * 2**20, 413, "over 7 MiB", id="too-large"),
        pytest.param([b" " * 2**20] * 8, 413, "over 7 MiB", id="too-large-in-chunks"),
        pytest.param(b'{"a":' + b"[" * 10**6, 200, "nested too deeply", id="deep"),
    ],
)
def test_an_extreme_body_is_answered_and_the_next_call_works(authorities, body, status, text):
    def scenario(listener, _):
        with connect(listener, *authorities) as connection:
            return post(connection, body), post(connection)

    first, second = serve(authorities[0], scenario)
    assert (first[0], second[0]) == (status, 200)
    assert text in first[1]


def test_stopping_waits_for_a_call_in_progress(authorities):
    entered, may_answer = threading.Event(), threading.Event()

    def slow_app(environ, start_response):
        entered.set()
        assert may_answer.wait(30)
        start_response("200 OK", [])
        return [b"done"]

    async def run():
        with listen("127.0.0.1", 0) as listener, connect(listener, *authorities) as connection:
            server = Server(slow_app, listener)
            server.serve_with(issue(authorities[0]))
            call = asyncio.create_task(asyncio.to_thread(post, connection))
            await asyncio.to_thread(entered.wait, 30)
            stopping = asyncio.create_task(server.stop())
            stopped_early, _ = await asyncio.wait([stopping], timeout=0.3)
            may_answer.set()
            await stopping
            return stopped_early, await call

    assert asyncio.run(run()) == (set(), (200, "done"))


def test_a_port_is_not_shared():
    with listen("127.0.0.1", 0) as first, pytest.raises(StartError, match="Address already in use; choose another"):
        listen(*first.getsockname())

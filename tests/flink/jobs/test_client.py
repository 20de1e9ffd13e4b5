"""The client against servers on loopback that misbehave."""

import asyncio
import contextlib
import gzip

import pytest

from yk_shim.flink.jobs.client import JobManagerClient
from yk_shim.flink.jobs.replies import OVERVIEW, read_jobs

OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"


def ask(first, again=b"", *, pause=0.0, seconds=30.0):
    """What the client makes of `first`, followed by `again` until it hangs up; and the requests that were made."""
    requests = []

    async def serve(reader, writer):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            requests.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(first)
            for _ in range(500 if again else 0):
                writer.write(again)
                await writer.drain()
                await asyncio.sleep(pause)

    async def call():
        async with await asyncio.start_server(serve, "127.0.0.1") as server, JobManagerClient(1, seconds) as client:
            return await client.send(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", OVERVIEW)

    return read_jobs(asyncio.run(call())), requests


def test_a_proxy_in_the_environment_is_not_used(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    jobs, [request] = ask(OK + b'\r\n{"jobs": []}')
    assert (jobs, request.split(b"\r\n")[0]) == ((), b"GET /jobs/overview HTTP/1.1")


def test_a_redirect_is_not_followed():
    trouble, requests = ask(b"HTTP/1.1 307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n")
    assert (trouble.text, len(requests)) == ("the JobManager answered 307", 1)


def test_a_trickle_is_given_up():
    assert "did not answer within 0.2 s" in ask(OK + b"\r\n", b" ", pause=0.02, seconds=0.2)[0].text


@pytest.mark.parametrize(
    ("first", "again", "cause"),
    [
        pytest.param(OK + b"\r\n", b" " * 65536, "larger than 1 MiB", id="flood"),
        pytest.param(OK + b"X: ", b"x" * 65536, "no complete reply", id="endless-header"),
        pytest.param(b"\x15\x03\x03\x00\x02\x02\x46", b"", "no complete reply in plain HTTP", id="tls"),
        pytest.param(OK + b"Content-Length: 99\r\n\r\n{", b"", "no complete reply", id="cut-off"),
        pytest.param(
            OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b'{"jobs":[]}'), b"", "not what", id="gzip"
        ),
    ],
)
def test_a_bad_reply_is_named(first, again, cause):
    assert cause in ask(first, again)[0].text

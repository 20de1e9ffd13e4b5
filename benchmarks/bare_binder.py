"""Binds every unbound pod to the nodes in turn, deciding and watching nothing: the most that a scheduler could do.

Run as `python bare_binder.py KUBECONFIG`.
"""

import asyncio
import itertools
import sys
from pathlib import Path

import uvloop

from yk_shim.kube.blocking import BlockingClient
from yk_shim.kube.client import ApiClient
from yk_shim.kube.credentials import Credentials
from yk_shim.kube.writes import post_binding
from yk_shim.model.effects import Bind, Ref

_WORKERS = 32


async def bind_all(credentials: Credentials) -> None:
    lister = BlockingClient(credentials)
    nodes = itertools.cycle([node["metadata"]["name"] for node in lister.list_all("/api/v1/nodes")])
    pods = (pod["metadata"] for pod in lister.list_all("/api/v1/pods"))
    binds = iter([Bind(Ref("Pod", pod["namespace"], pod["name"], pod["uid"]), next(nodes), {}) for pod in pods])

    async def work(client: ApiClient) -> None:
        for bind in binds:
            await post_binding(client, bind)

    async with ApiClient(credentials) as client:
        await asyncio.gather(*(work(client) for _ in range(_WORKERS)))


if __name__ == "__main__":
    uvloop.run(bind_all(Credentials(Path(sys.argv[1]))))

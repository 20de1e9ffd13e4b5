"""The REST API over the pure engine. Every reply that passes through is checked against the served description."""

import json
import time
from contextlib import nullcontext

from jsonschema import Draft202012Validator

from tests.engine.cluster import Cluster
from yk_shim.api.app import create_app
from yk_shim.api.rest import rest_api
from yk_shim.api.source import Source
from yk_shim.api.status import Status

P = "/ws/v1/partition/default"
START = 1_800_000_000 * 10**9
SECOND = 10**9
GI, MI = 2**30, 2**20


def cores(count, pods=1):
    """What this many pods of `Cluster.pod` hold, with this many cores in all."""
    return {"vcore": 1000 * count, "memory": 128 * MI * pods, "pods": pods}


class Api:
    def __init__(self, on_loop=lambda job: job(), extra_thread=nullcontext, cluster=None):
        self.cluster = cluster or Cluster()
        self.entries = {}
        self.source = Source(self.cluster.engine, lambda: self.cluster.now, lambda: self.entries)
        routes = rest_api(self.source, on_loop, extra_thread, patience=0)
        self.app = create_app(lambda: Status(time.monotonic(), not_ready=None), routes)
        self.http = self.app.test_client()
        self.description = self.http.get("/ws/v1/openapi.json").json

    def set(self, settings):
        self.entries = settings
        self.cluster.configure(settings=settings)
        self.tick()

    def tick(self, stale=None):
        """What the event loop does several times a second."""
        list(self.source.follow_events())
        list(self.source.keep_records(stale))

    def get(self, url, **headers):
        return self._checked(url, 200, headers=headers)

    def post(self, url, body, status=200):
        return self._checked(url, status, method="POST", data=body)

    def refusal(self, url):
        """The status and the message."""
        body = self._checked(url, None)
        assert body["message"] == body["description"]
        return body["status_code"], body["message"]

    def uid(self, pod):
        return self.cluster[pod]["metadata"]["uid"]

    def check(self, body, url, method="GET", response="200"):
        rule, _ = self.app.url_map.bind("").match(url.partition("?")[0], method, return_rule=True)
        operation = self.description["paths"][path_of(rule)][method.lower()]
        schema = operation["responses"][response]["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": self.description["components"]}).validate(body)

    def _checked(self, url, status, method="GET", **details):
        with self.http.open(url, method=method, **details) as response:
            body = json.loads(response.data)
        assert response.status_code == (status or body["status_code"]), body
        assert response.content_type == "application/json; charset=UTF-8"
        self.check(body, url, method, "200" if status == 200 else "default")
        return body


def path_of(rule):
    return rule.rule.replace("<", "{").replace(">", "}")

"""The REST API of the real process."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

from yk_shim.model import keys
from yk_shim.sandbox.objects import pod
from yk_shim.sandbox.probes import answers, fetch
from yk_shim.sandbox.waiting import wait_until


def test_a_client_follows_a_pod_from_the_stream_to_its_application(install, namespace, add_node):
    release = install("embedAdmissionController=false", values={"yunikornDefaults": {"service.clusterId": "east"}})
    url = f"{release.scheduler_url}/ws/v1"
    add_node()
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)) as connection:
        connection.request("GET", "/ws/v1/events/stream")
        stream = map(json.loads, connection.getresponse())
        assert next(stream)["InstanceUUID"] == json.loads(fetch(f"{url}/events/batch"))["InstanceUUID"]
        namespace.create(pod("driver", labels={keys.APP_ID: "followed"}))
        allocated = next(event for event in stream if event.get("eventChangeDetail") == 200)
    assert allocated["referenceID"] == namespace.wait_bound("driver")["metadata"]["uid"]

    app = json.loads(fetch(f"{url}/partition/default/application/followed"))
    assert (app["applicationState"], app["allocations"][0]["nodeId"]) == ("Running", "node-1")
    dump = json.loads(fetch(f"{release.scheduler_url}/debug/fullstatedump"))
    assert dump["partitions"][0]["clusterId"] == dump["config"]["Extra"]["service.clusterId"] == "east"
    wait_until(lambda: answers(f"{url}/scheduler/healthcheck"), "the first health check")
    assert json.loads(fetch(f"{url}/scheduler/healthcheck"))["Healthy"]

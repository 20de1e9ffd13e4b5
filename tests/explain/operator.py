"""Someone who reads an explanation's JSON, and makes its changes to the stored objects and to queues.yaml."""

import copy
import json
from contextlib import contextmanager

from tests.api.client import Api
from yk_shim.model.objects import Node, Pod

HOSTNAME = "kubernetes.io/hostname"


def quantity(resource, amount):
    return f"{amount}m" if resource == "vcore" else str(amount)


class Operator:
    def __init__(self, text=None):
        self.api = Api()
        self.cluster, self.added = self.api.cluster, 0
        self.config = None
        if text:
            self.configure(text)

    def configure(self, text):
        self.config = json.loads(text)
        self.cluster.configure(text)

    def explain(self, name, namespace="team"):
        return self.api.get(f"/ws/v1/explain/{namespace}/{name}")

    def advice(self, name):
        return [change["message"] for change in self.explain(name)["remedy"]["changes"]]

    def follow(self, name, changes):
        config = copy.deepcopy(self.config)
        with self._all_at_once():
            for change in changes:
                getattr(self, "_" + change["kind"].replace("-", "_"))(name, change)
            if self.config != config:
                self.cluster.configure(json.dumps(self.config))
        self.cluster.wait(2)

    @contextmanager
    def _all_at_once(self):
        self.cluster.settle = lambda: None
        yield
        del self.cluster.settle
        self.cluster.settle()

    def _raise_limit(self, _, change):
        queue = self.config["partitions"][0]
        for name in change["queue"].split("."):
            queue = next(each for each in queue["queues"] if each["name"] == name)
        if change["limit"] == "queue":
            entry, amounts = queue, queue["resources"].get("max")
        else:
            entry = self._own_entry(queue["limits"], change["limit"] + "s", change["name"])
            amounts = entry.get("maxresources")
        if change["resource"] == "applications":
            entry["maxapplications"] = change["to"]
        else:
            amounts[change["resource"]] = quantity(change["resource"], change["to"])

    def _own_entry(self, limits, kind, name):
        if not any(entry.get(kind) == [name] for entry in limits):
            shared = next(entry for entry in limits if entry.get(kind) == ["*"])
            limits.insert(0, copy.deepcopy(shared) | {kind: [name]})
        return next(entry for entry in limits if entry.get(kind) == [name])

    def _add_nodes(self, _, change):
        like = self.cluster.objects[Node][change["like"]] if "like" in change else {"spec": {}}
        taints = [each for each in like["spec"].get("taints", []) if each["key"] != "node.kubernetes.io/unschedulable"]
        amounts = {"cpu" if key == "vcore" else key: quantity(key, each) for key, each in change["allocatable"].items()}
        for _ in range(change["count"]):
            self.added += 1
            name = f"zz-{self.added:03}"
            metadata = {"name": name, "labels": change["labels"] | {HOSTNAME: name}}
            self.cluster.put(
                Node, {"metadata": metadata, "spec": {"taints": taints}, "status": {"allocatable": amounts}}
            )

    def _uncordon(self, _, change):
        node = copy.deepcopy(self.cluster.objects[Node][change["node"]])
        taints = [each for each in node["spec"].get("taints", []) if each["key"] != "node.kubernetes.io/unschedulable"]
        self.cluster.put(Node, node | {"spec": {"taints": taints}})

    def _tolerate(self, name, change):
        toleration = {key: change[key] for key in ("key", "value", "effect")}
        self.cluster.edit(name, tolerations=[*self.cluster[name]["spec"].get("tolerations", []), toleration])

    def _end_pods(self, _, change):
        for pod in change["pods"]:
            self.cluster.delete(pod.partition("/")[2])

    def _edit_pod(self, name, change):
        pod = copy.deepcopy(self.cluster[name])
        self.cluster.delete(name)
        metadata = pod["metadata"] | {"creationTimestamp": self.cluster.stamp()}
        for key in change.get("removeLabels", ()):
            del metadata["labels"][key]
        for key in change.get("removeAnnotations", ()):
            del metadata["annotations"][key]
        metadata["labels"] |= change.get("setLabels", {})
        for path in change.get("removeFields", ()):
            parent, _, field = path.rpartition(".")
            del (pod["spec"][parent] if parent else pod["spec"])[field]
        self.cluster.put(Pod, pod | {"metadata": metadata, "status": {"phase": "Pending", "conditions": []}})

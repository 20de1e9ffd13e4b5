"""Looking things up in manifests, and selectors, for the plain reference."""

import operator


def dig(found, *path):
    for key in path:
        found = (found or {}).get(key)
    return found


def labels_of(found):
    return dig(found, "metadata", "labels") or {}


class Facts:
    def __init__(self, objects):
        self._objects = objects
        self._by_name = {(o["kind"], o["metadata"]["name"], o["metadata"].get("namespace")): o for o in objects}
        self.nodes = {node["metadata"]["name"]: node for node in self.all("Node")}
        # Each pod that holds room on a node that exists, with that node.
        self.placed = [
            (pod, self.nodes[pod["spec"]["nodeName"]])
            for pod in self.holding_room()
            if pod["spec"]["nodeName"] in self.nodes
        ]

    def all(self, kind):
        return [each for each in self._objects if each["kind"] == kind]

    def get(self, kind, name, namespace=None):
        return self._by_name.get((kind, name, namespace))

    def holding_room(self):
        bound = [pod for pod in self.all("Pod") if pod["spec"].get("nodeName")]
        return [pod for pod in bound if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]

    def pods_on(self, node):
        return [pod for pod, host in self.placed if host is node]


def holds(expression, labels):
    value, values = labels.get(expression["key"]), expression.get("values", [])
    match expression["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    compare = {"Gt": operator.gt, "Lt": operator.lt}[expression["operator"]]
    return (value or "").isdigit() and values[0].isdigit() and compare(int(value), int(values[0]))


def selects(selector, labels):
    if selector is None:
        return False
    equal = selector.get("matchLabels", {}).items() <= labels.items()
    return equal and all(holds(each, labels) for each in selector.get("matchExpressions", ()))


def matches_node_selector(selector, labels, name):
    """With no `name`, the requirements on fields are ignored, as they are for a volume."""
    for term in selector["nodeSelectorTerms"]:
        expressions, fields = term.get("matchExpressions", []), term.get("matchFields", [])
        by_name = name is None or all(holds(each, {"metadata.name": name}) for each in fields)
        if (expressions or fields) and by_name and all(holds(each, labels) for each in expressions):
            return True
    return False

"""Kubernetes' filters the plain way: one pod and one node at a time, on manifests, from scratch each time.

It shares no code with the product, so that the two can check each other.
"""

from collections import Counter
from math import ceil

from kubernetes.utils import parse_quantity

from tests.placement import reference_volumes
from tests.placement.reference_basics import Facts, dig, labels_of, matches_node_selector, selects
from tests.placement.vocabulary import REQUIRED


def feasible_nodes(objects, pod):
    facts = Facts(objects)
    if pod["spec"].get("schedulingGates"):
        return set()
    return {name for name, node in facts.nodes.items() if all(rule(facts, pod, node) for rule in _RULES)}


def _tolerates(pod, taint):
    for toleration in pod["spec"].get("tolerations", ()):
        if toleration.get("effect", taint["effect"]) != taint["effect"]:
            continue
        if toleration.get("key", taint["key"]) != taint["key"]:
            continue
        if toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""):
            return True
    return False


def _cordon(facts, pod, node):
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    return not node["spec"].get("unschedulable") or _tolerates(pod, cordon)


def _taints(facts, pod, node):
    return all(_tolerates(pod, each) for each in node["spec"].get("taints", ()) if each["effect"] != "PreferNoSchedule")


def _node_affinity(facts, pod, node):
    required = dig(pod, "spec", "affinity", "nodeAffinity", REQUIRED)
    if not pod["spec"].get("nodeSelector", {}).items() <= labels_of(node).items():
        return False
    return required is None or matches_node_selector(required, labels_of(node), node["metadata"]["name"])


def _is_sidecar(container):
    return container.get("restartPolicy") == "Always"


def _ports(pod):
    for container in pod["spec"]["containers"] + list(filter(_is_sidecar, pod["spec"].get("initContainers", ()))):
        for port in container.get("ports", ()):
            if port.get("hostPort"):
                yield (port["hostPort"], port.get("protocol", "TCP")), port.get("hostIP", "0.0.0.0")


def _host_ports(facts, pod, node):
    return not any(
        port == taken and (address == taken_on or "0.0.0.0" in (address, taken_on))
        for port, address in _ports(pod)
        for other in facts.pods_on(node)
        for taken, taken_on in _ports(other)
    )


def _amounts(quantities):
    """Counters add with `+`, and take the larger of each amount with `|`."""
    return Counter({name: parse_quantity(text) for name, text in (quantities or {}).items()})


def _whole(amounts):
    return Counter({name: ceil(amount * 1000 if name == "cpu" else amount) for name, amount in amounts.items()})


def _request(pod):
    spec, status = pod["spec"], pod.get("status", {})
    infeasible = any(each.get("reason") == "Infeasible" for each in status.get("conditions", ()))

    def asked(container):
        return _amounts(dig(container, "resources", "requests"))

    def held(container):
        for reported in status.get("containerStatuses", []) + status.get("initContainerStatuses", []):
            if reported["name"] == container["name"] and "resources" in reported:
                actual = asked(reported) | _amounts(reported.get("allocatedResources"))
                return actual if infeasible else actual | asked(container)
        return asked(container)

    inits = spec.get("initContainers", [])
    total = sum(map(held, spec["containers"] + list(filter(_is_sidecar, inits))), Counter())
    for place, container in enumerate(inits):
        if not _is_sidecar(container):
            total |= sum(map(held, filter(_is_sidecar, inits[:place])), asked(container))
    for name, amount in asked(spec).items():
        total[name] = amount
    return _whole(total + _amounts(spec.get("overhead"))) + Counter(pods=1)


def _resources(facts, pod, node):
    offered, used = _whole(_amounts(node["status"]["allocatable"])), sum(map(_request, facts.pods_on(node)), Counter())
    return all(used[name] + amount <= offered[name] for name, amount in _request(pod).items())


def _terms(pod, kind):
    return dig(pod, "spec", "affinity", kind, REQUIRED) or []


def _term_selects(facts, term, owner, pod):
    namespace = pod["metadata"]["namespace"]
    if not term.get("namespaces") and "namespaceSelector" not in term:
        in_scope = namespace == owner["metadata"]["namespace"]
    else:
        selector, labels = term.get("namespaceSelector"), labels_of(facts.get("Namespace", namespace))
        in_scope = namespace in term.get("namespaces", ()) or selects(selector, labels)
    return in_scope and selects(term.get("labelSelector"), labels_of(pod))


def _share_domain(term, node, other_node):
    key = term["topologyKey"]
    return key in labels_of(node) and labels_of(node)[key] == labels_of(other_node).get(key)


def _pod_affinity(facts, pod, node):
    terms = _terms(pod, "podAffinity")
    if not terms:
        return True
    if not all(term["topologyKey"] in labels_of(node) for term in terms):
        return False
    hosts = [host for other, host in facts.placed if all(_term_selects(facts, term, pod, other) for term in terms)]
    if all(any(_share_domain(term, node, host) for host in hosts) for term in terms):
        return True
    is_first = not any(term["topologyKey"] in labels_of(host) for term in terms for host in hosts)
    return is_first and all(_term_selects(facts, term, pod, pod) for term in terms)


def _pod_anti_affinity(facts, pod, node):
    return not any(
        _share_domain(term, node, host) and _term_selects(facts, term, owner, avoided)
        for other, host in facts.placed
        for owner, avoided in ((pod, other), (other, pod))
        for term in _terms(owner, "podAntiAffinity")
    )


def _spread(facts, pod, node):
    constraints = pod["spec"].get("topologySpreadConstraints", ())
    hard = [each for each in constraints if each["whenUnsatisfiable"] == "DoNotSchedule"]
    labelled = [each for each in facts.nodes.values() if all(c["topologyKey"] in labels_of(each) for c in hard)]
    return node in labelled and all(_is_level(facts, pod, node, constraint, labelled) for constraint in hard)


def _is_level(facts, pod, node, constraint, labelled):
    key, selector = constraint["topologyKey"], constraint.get("labelSelector")
    own = {name: labels_of(pod)[name] for name in constraint.get("matchLabelKeys", ()) if name in labels_of(pod)}

    def is_peer(other):
        metadata = other["metadata"]
        counted = metadata["namespace"] == pod["metadata"]["namespace"] and "deletionTimestamp" not in metadata
        chosen = selects(selector, labels_of(other)) and own.items() <= labels_of(other).items()
        return counted and chosen and bool(selector or own)

    peers = Counter()
    for host in labelled:
        if constraint.get("nodeAffinityPolicy", "Honor") == "Honor" and not _node_affinity(facts, pod, host):
            continue
        if constraint.get("nodeTaintsPolicy", "Ignore") == "Honor" and not _taints(facts, pod, host):
            continue
        peers[labels_of(host)[key]] += sum(map(is_peer, facts.pods_on(host)))
    fewest = min(peers.values()) if len(peers) >= constraint.get("minDomains", 1) else 0
    return peers[labels_of(node)[key]] + selects(selector, labels_of(pod)) - fewest <= constraint["maxSkew"]


_RULES = (
    _cordon,
    _taints,
    _node_affinity,
    _host_ports,
    *reference_volumes.RULES,
    _spread,
    _pod_affinity,
    _pod_anti_affinity,
    _resources,
)

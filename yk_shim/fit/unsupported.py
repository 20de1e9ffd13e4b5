"""Hard constraints that no filter checks yet. A pod under one waits: placing it anyway could break it."""

from collections.abc import Iterator

import msgspec

from yk_shim.model.objects import Pod, PodAffinityTerm
from yk_shim.model.selectors import selects


def unsupported_constraints(pod: Pod) -> Iterator[str]:
    spec, affinity = pod.spec, pod.spec.affinity
    sidecars = [each for each in spec.init_containers if each.restart_policy == "Always"]
    if any(port.host_port for container in (*spec.containers, *sidecars) for port in container.ports):
        yield "host ports"
    if affinity and affinity.pod_affinity and affinity.pod_affinity.required:
        yield "required pod affinity"
    if _anti_affinity_terms(pod):
        yield "required pod anti-affinity"
    if any(each.when_unsatisfiable == "DoNotSchedule" for each in spec.topology_spread_constraints):
        yield "topology spread with DoNotSchedule"
    if any(each.persistent_volume_claim or each.ephemeral is not None for each in spec.volumes):
        yield "persistent volume claims"
    if any(each.aws_elastic_block_store or each.gce_persistent_disk or each.iscsi or each.rbd for each in spec.volumes):
        yield "inline disk volumes"
    if spec.resource_claims:
        yield "device claims (DRA)"


class AntiAffinities:
    """The required anti-affinity of pods on nodes. It binds newcomers too, even those that have none of their own."""

    def __init__(self) -> None:
        # Replicas share their terms, so a newcomer is compared with each distinct term once.
        self._terms: dict[bytes, tuple[str, PodAffinityTerm, dict[str, str]]] = {}
        self._keys: dict[str, set[bytes]] = {}

    def add(self, pod: Pod) -> bool:
        """Whether the pod brings a term that no other pod has."""
        metadata, known = pod.metadata, len(self._terms)
        for term in _anti_affinity_terms(pod):
            key = msgspec.msgpack.encode((metadata.namespace, term), order="deterministic")
            owners = self._terms.setdefault(key, (metadata.namespace, term, {}))[2]
            owners[metadata.uid] = f"{metadata.namespace}/{metadata.name}"
            self._keys.setdefault(metadata.uid, set()).add(key)
        return len(self._terms) > known

    def remove(self, uid: str) -> bool:
        """Whether a term went with the pod."""
        known = len(self._terms)
        for key in self._keys.pop(uid, ()):
            owners = self._terms[key][2]
            del owners[uid]
            if not owners:
                del self._terms[key]
        return len(self._terms) < known

    def repelling(self, pod: Pod) -> str | None:
        """A pod whose anti-affinity may apply to this one. Any namespace selector is taken to match."""
        for home, term, owners in self._terms.values():
            in_scope = term.namespace_selector is not None or pod.metadata.namespace in (term.namespaces or (home,))
            if in_scope and selects(term.label_selector, pod.metadata.labels):
                return next(iter(owners.values()))
        return None


def _anti_affinity_terms(pod: Pod) -> tuple[PodAffinityTerm, ...]:
    affinity = pod.spec.affinity
    return affinity.pod_anti_affinity.required if affinity and affinity.pod_anti_affinity else ()

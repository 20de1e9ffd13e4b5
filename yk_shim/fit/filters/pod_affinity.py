"""In each term's domain there must be a pod that matches all required affinity terms at once."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from yk_shim.fit.census import Question
from yk_shim.fit.pod_sets import term_of
from yk_shim.fit.scene import Scene
from yk_shim.fit.shape import Shape
from yk_shim.fit.table import Mask
from yk_shim.fit.wakeups import TOPOLOGY
from yk_shim.model.objects import Pod

CAUSE = "not near the pods that its affinity requires"


class Need(NamedTuple):
    companions: Question
    topology_keys: tuple[str, ...]
    is_own_companion: bool


def need_of(scene: Scene, pod: Pod) -> Need | None:
    affinity = pod.spec.affinity and pod.spec.affinity.pod_affinity
    if not affinity or not affinity.required:
        return None
    terms = [term_of(term, pod.metadata) for term in affinity.required]
    companions = Question(tuple(term.pods for term in terms))
    keys = tuple(term.topology_key for term in terms)
    return Need(companions, keys, companions.counts(pod.metadata, scene.namespace_labels))


def check(scene: Scene, shape: Shape, need: Need) -> Iterator[tuple[str, Mask]]:
    counts = scene.census.column(need.companions)
    labels = [scene.table.label(key) for key in need.topology_keys]
    near = [label.domain_totals(counts) > 0 for label in labels]
    # Without this exception, the first pod of a group that wants to be together could never start.
    first = need.is_own_companion and not any(mask.any() for mask in near)
    for label, mask in zip(labels, near, strict=True):
        yield CAUSE, label.known if first else mask


def wakes(scene: Scene, need: Need) -> tuple[Hashable, ...]:
    return need.companions, TOPOLOGY

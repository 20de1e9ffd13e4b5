"""A placed pod's required anti-affinity closes its domain to the pods it selects, whatever their own rules.

A term that arrives later is missing from the shapes of pods that already wait. It can only close nodes, so it is
enough that the cycle works a pod's shape out again just before placing it.
"""

from collections.abc import Hashable, Iterator

from yk_shim.fit.filters import pod_anti_affinity
from yk_shim.fit.pod_sets import Term
from yk_shim.fit.scene import Scene
from yk_shim.fit.shape import Shape
from yk_shim.fit.table import Mask
from yk_shim.fit.wakeups import TOPOLOGY
from yk_shim.model.objects import Pod

CAUSE = "near a pod whose anti-affinity avoids this one"


def need_of(scene: Scene, pod: Pod) -> frozenset[Term]:
    return scene.marks.terms_against(pod.metadata, scene.namespace_labels)


def marks_of(scene: Scene, pod: Pod) -> tuple[Term, ...]:
    return pod_anti_affinity.need_of(scene, pod)


def check(scene: Scene, shape: Shape, need: frozenset[Term]) -> Iterator[tuple[str, Mask]]:
    for term in need:
        yield CAUSE, scene.table.label(term.topology_key).domain_totals(scene.marks.column(term)) == 0


def wakes(scene: Scene, need: frozenset[Term]) -> list[Hashable]:
    return [*need, TOPOLOGY]

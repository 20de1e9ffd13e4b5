"""For each required anti-affinity term, the node's domain must hold no pod that the term selects."""

from collections.abc import Hashable, Iterator

from yk_shim.fit.census import Question
from yk_shim.fit.pod_sets import Term, term_of
from yk_shim.fit.scene import Scene
from yk_shim.fit.shape import Shape
from yk_shim.fit.table import Mask
from yk_shim.fit.wakeups import TOPOLOGY
from yk_shim.model.objects import Pod

CAUSE = "near a pod that its anti-affinity avoids"


def need_of(scene: Scene, pod: Pod) -> tuple[Term, ...]:
    affinity = pod.spec.affinity and pod.spec.affinity.pod_anti_affinity
    return tuple(term_of(term, pod.metadata) for term in affinity.required) if affinity else ()


def check(scene: Scene, shape: Shape, need: tuple[Term, ...]) -> Iterator[tuple[str, Mask]]:
    for term in need:
        avoided = scene.census.column(Question((term.pods,)))
        yield CAUSE, scene.table.label(term.topology_key).domain_totals(avoided) == 0


def wakes(scene: Scene, need: tuple[Term, ...]) -> list[Hashable]:
    return [*(Question((term.pods,)) for term in need), TOPOLOGY]

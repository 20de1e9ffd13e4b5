"""Hard constraints that the filters cannot check. A pod under one waits: placing it anyway could break it."""

from collections.abc import Iterator

from yk_shim.model.objects import LabelSelector, Pod
from yk_shim.model.selectors import fault_of, requirements_of


def unsupported_constraints(pod: Pod) -> Iterator[str]:
    if pod.spec.resource_claims:
        yield "device claims (DRA)"


def malformed_selector(pod: Pod) -> str | None:
    """It would select nothing, and so lift the very rule that it is part of."""
    for where, selector in _hard_selectors(pod):
        for requirement in requirements_of(selector) or ():
            if fault := fault_of(requirement):
                return f"a selector in the pod's {where} is malformed: {fault}; correct it and create the pod again"
    return None


def _hard_selectors(pod: Pod) -> Iterator[tuple[str, LabelSelector | None]]:
    if affinity := pod.spec.affinity:
        for where, rules in (("affinity", affinity.pod_affinity), ("anti-affinity", affinity.pod_anti_affinity)):
            for term in rules.required if rules else ():
                yield where, term.label_selector
                yield where, term.namespace_selector
    for spread in pod.spec.topology_spread_constraints:
        if spread.when_unsatisfiable == "DoNotSchedule":
            yield "topology spread", spread.label_selector

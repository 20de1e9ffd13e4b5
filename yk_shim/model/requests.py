"""How much of a node a pod takes, counted as the kubelet counts it."""

from yk_shim.model.objects import Container, ContainerStatus, Pod
from yk_shim.model.resources import PODS, Resources, Total, add, from_thousandths, in_thousandths


def effective_request(pod: Pod) -> Resources:
    spec, status = pod.spec, pod.status
    resize = pod.condition("PodResizePending")
    infeasible = resize is not None and resize.reason == "Infeasible"
    statuses = {each.name: each for each in (*status.container_statuses, *status.init_container_statuses)}

    total: Total = {}
    start_up: Total = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            add(total, _running_size(container, statuses.get(container.name), infeasible))
        else:
            # It runs beside the sidecars that were declared before it, which are all that `total` holds so far.
            step = in_thousandths(container.resources.requests)
            add(step, total)
            _raise_to(start_up, step)
    for container in spec.containers:
        add(total, _running_size(container, statuses.get(container.name), infeasible))
    _raise_to(total, start_up)

    if spec.resources is not None:
        for name, amount in in_thousandths(spec.resources.requests).items():
            if name in ("cpu", "memory") or name.startswith("hugepages-"):
                total[name] = amount
    if spec.overhead:
        add(total, in_thousandths(spec.overhead))
    return from_thousandths(total) | {PODS: 1}


def _running_size(container: Container, status: ContainerStatus | None, infeasible: bool) -> Total:
    """During an in-place resize, the container may hold either its old or its new size."""
    if status is None or status.resources is None:
        return in_thousandths(container.resources.requests)
    size = {} if infeasible else in_thousandths(container.resources.requests)
    _raise_to(size, in_thousandths(status.resources.requests))
    _raise_to(size, in_thousandths(status.allocated_resources or {}))
    return size


def _raise_to(total: Total, floor: Resources) -> None:
    for name, amount in floor.items():
        if amount > total.get(name, 0):
            total[name] = amount

"""The document as `/ws/v1/config` shows it: names and quantities as typed, root inserted, empty fields left out."""

from collections.abc import Mapping
from typing import Any

from yk_shim.config.queues.document import QueueDocument
from yk_shim.config.queues.written import (
    Text,
    WrittenFilter,
    WrittenLimit,
    WrittenPartition,
    WrittenQueue,
    WrittenResources,
    WrittenRule,
    WrittenTemplate,
)


class _Object(dict[str, Any]):
    """Fields under their JSON names, as opposed to a map whose keys are the user's and keep their case."""


def config_as_json(document: QueueDocument, extra: Mapping[str, str]) -> dict[str, Any]:
    """With capitalised keys. `extra` has the other settings."""
    return {key: _plain(value, lower_case=False) for key, value in _config(document, extra).items()}


def config_as_yaml(document: QueueDocument, extra: Mapping[str, str]) -> dict[str, Any]:
    """With the keys of `queues.yaml`. `extra` has the other settings."""
    return {key.lower(): _plain(value, lower_case=True) for key, value in _config(document, extra).items()}


def _plain(value: Any, lower_case: bool) -> Any:
    if isinstance(value, Text):
        return value.value
    if isinstance(value, list | tuple):
        return [_plain(item, lower_case) for item in value]
    if isinstance(value, Mapping):
        lower_keys = lower_case and isinstance(value, _Object)
        return {key.lower() if lower_keys else key: _plain(item, lower_case) for key, item in value.items()}
    return value


def _filled(**fields: object) -> _Object:
    return _Object((key, value) for key, value in fields.items() if value)


def _config(document: QueueDocument, extra: Mapping[str, str]) -> _Object:
    partitions = [_partition(partition) for partition in document.written]
    config = _filled(Partitions=partitions, Checksum=document.checksum, Extra=extra)
    # Clients expect these two; there are no locks here to watch.
    config.update(DeadlockDetectionEnabled=False, DeadlockTimeoutSeconds=0)
    return config


def _partition(partition: WrittenPartition) -> _Object:
    preemption, policy = partition.preemption, partition.nodesortpolicy
    # Unlike elsewhere, false is shown: it is not the same as unset.
    switches = {"Enabled": preemption.enabled, "QuotaPreemptionEnabled": preemption.quotapreemptionenabled}
    return _filled(
        Name=partition.name,
        Queues=[_queue(partition.root)],
        PlacementRules=[_rule(rule) for rule in partition.placementrules],
        Limits=[_limit(limit) for limit in partition.limits],
        Preemption=_Object((key, value) for key, value in switches.items() if value is not None),
        NodeSortPolicy=_filled(Type=policy.type, ResourceWeights=policy.resourceweights),
        UserGroupResolver=_filled(type=partition.usergroupresolver.value),
    )


def _queue(queue: WrittenQueue) -> _Object:
    return _filled(
        Name=queue.name,
        Parent=queue.parent,
        Resources=_resources(queue.resources),
        MaxApplications=queue.maxapplications,
        Properties=queue.properties,
        AdminACL=queue.adminacl,
        SubmitACL=queue.submitacl,
        ChildTemplate=queue.childtemplate and _template(queue.childtemplate),
        Queues=[_queue(child) for child in queue.queues],
        Limits=[_limit(limit) for limit in queue.limits],
    )


def _resources(resources: WrittenResources) -> _Object:
    return _filled(Guaranteed=resources.guaranteed, Max=resources.max)


def _template(template: WrittenTemplate) -> _Object:
    return _filled(
        MaxApplications=template.maxapplications,
        Properties=template.properties,
        Resources=_resources(template.resources),
    )


def _limit(limit: WrittenLimit) -> _Object:
    return _filled(
        Limit=limit.limit,
        Users=limit.users,
        Groups=limit.groups,
        MaxResources=limit.maxresources,
        MaxApplications=limit.maxapplications,
    )


def _rule(rule: WrittenRule) -> _Object:
    return _filled(
        Name=rule.name,
        Create=rule.create,
        Filter=rule.filter and _filter(rule.filter),
        Parent=rule.parent and _rule(rule.parent),
        Value=rule.value,
    )


def _filter(written: WrittenFilter) -> _Object:
    return _filled(Type=written.type, Users=written.users, Groups=written.groups)

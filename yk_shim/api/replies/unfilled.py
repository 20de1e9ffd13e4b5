"""The fields for gang scheduling and preemption. Nothing fills them yet, so each has its empty value."""

# ruff: noqa: RUF012 (msgspec copies an empty default for each instance)

from collections.abc import Mapping, Sequence

from yk_shim.api.replies.base import Amounts, Reply


class PlaceholderData(Reply, kw_only=True):
    task_group_name: str = ""
    count: int = 0
    min_resource: Amounts = {}
    replaced: int = 0
    timedout: int = 0


class UnfilledRequest(Reply, kw_only=True):
    placeholder: bool = False
    task_group_name: str = ""
    triggered_preemption: bool = False


class UnfilledAllocation(Reply, kw_only=True):
    placeholder: bool = False
    placeholder_used: bool = False
    task_group_name: str = ""
    preempted: bool = False


class UnfilledResourceHistory(Reply, kw_only=True):
    preempted_resource: Mapping[str, Amounts] = {}
    placeholder_resource: Mapping[str, Amounts] = {}


class UnfilledApplication(Reply, kw_only=True):
    placeholder_data: Sequence[PlaceholderData] = ()


class UnfilledQueue(Reply, kw_only=True):
    preempting_resource: Amounts = {}
    allocating_accepted_apps: Sequence[str] = ()

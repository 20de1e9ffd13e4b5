"""YuniKorn's routes that read the state."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar
from urllib.parse import unquote

from yk_shim.api.errors import RequestError
from yk_shim.api.replies.applications import Application
from yk_shim.api.replies.events import EventBatch
from yk_shim.api.replies.nodes import Node, Utilization
from yk_shim.api.replies.queues import GroupUsage, Queue, Rule, UserUsage
from yk_shim.api.replies.scheduler import ApplicationSample, Cluster, ContainerSample, Health, Partition
from yk_shim.api.routes.base import Ask, Route, found
from yk_shim.api.slices import Work, later
from yk_shim.api.views import applications, events, nodes, queues, scheduler, usage
from yk_shim.config.queues import names
from yk_shim.config.settings import Settings
from yk_shim.core import records
from yk_shim.model.text import quoted

T = TypeVar("T")


def _application(ask: Ask, among: Mapping[str, records.Application]) -> Application:
    app_id = ask.given["application"]
    app = among.get(app_id) or among.get(unquote(app_id))
    return applications.application(ask.engine, found(app, "Application"))


def _queue_applications(ask: Ask) -> Sequence[Application]:
    queue, state = ask.queue(), ask.given.get("state", "active")
    if state.lower() != "active":
        raise RequestError(400, f"Invalid state {quoted(state)}: a queue has only active applications")
    return applications.applications(ask.engine, queue.applications.values(), ask.status())


def _applications(ask: Ask) -> Sequence[Application]:
    state = ask.partition()
    match ask.given["state"].lower():
        case "active":
            return applications.applications(ask.engine, state.applications.values(), ask.status())
        case "completed":
            return applications.applications(ask.engine, state.journal.completed)
        case "rejected":
            return later(state.journal.rejected.items(), applications.rejected)
        case other:
            raise RequestError(400, f"Invalid state {quoted(other)}: use active, rejected or completed")


def _nodes(ask: Ask) -> Sequence[Node]:
    ask.partition()
    return nodes.nodes(ask.engine)


def _node(ask: Ask) -> Node:
    record = ask.partition().nodes.by_name.get(ask.given["node"])
    return found(nodes.node(ask.engine, record) if record else None, "Node")


def _all_usage(tallying: Work[dict[str, usage.Tally]], view: Callable[[str, usage.Tally], T]) -> Work[Sequence[T]]:
    tallies = yield from tallying
    return later(tallies, lambda name: view(name, tallies[name]))


def _user(ask: Ask) -> Work[UserUsage]:
    name, tallies = unquote(ask.given["user"]), (yield from usage.users(ask.state))
    if name not in tallies and not names.is_user_name(name):
        raise RequestError(400, "Invalid user name")
    return usage.user(name, found(tallies.get(name), "User"))


def _group(ask: Ask) -> Work[GroupUsage]:
    name, tallies = unquote(ask.given["group"]), (yield from usage.groups(ask.state))
    if name not in tallies and not names.is_group_name(name):
        raise RequestError(400, "Invalid group name")
    return usage.group(name, found(tallies.get(name), "Group"))


def _health(ask: Ask) -> Health:
    if ask.source.health is None:
        raise RequestError(404, "Health check is not available")
    return ask.source.health


def _event_batch(ask: Ask) -> EventBatch:
    most = ask.event_settings().events_per_reply or Settings.events_per_reply
    start, count = ask.number("start", 0), ask.number("count", most)
    if not count:
        raise RequestError(400, "Invalid count 0: ask for at least one event")
    return events.batch(ask.source.engine.state.journal, ask.source.instance, start, min(count, most))


_P = "/ws/v1/partition/{partition}"

ROUTES = (
    Route("/ws/v1/clusters", "The cluster", list[Cluster], lambda ask: scheduler.clusters(ask.ready_source())),
    Route("/ws/v1/partitions", "The partition", list[Partition], lambda ask: scheduler.partitions(ask.ready_source())),
    Route(
        f"{_P}/placementrules", "The placement rules, in order", list[Rule], lambda ask: queues.rules(ask.partition())
    ),
    Route(f"{_P}/queues", "Root with all its descendants", Queue, lambda ask: queues.tree(ask.partition())),
    Route(
        f"{_P}/queue/{{queue}}",
        "One queue",
        Queue,
        lambda ask: queues.queue(ask.state, ask.queue(), subtree="subtree" in ask.given),
        ("subtree",),
    ),
    Route(f"{_P}/queue/{{queue}}/applications", "A queue's applications", list[Application], _queue_applications),
    Route(
        f"{_P}/queue/{{queue}}/applications/{{state}}",
        "A queue's applications; the state must be active",
        list[Application],
        _queue_applications,
        ("status",),
    ),
    Route(
        f"{_P}/queue/{{queue}}/application/{{application}}",
        "One application of a queue",
        Application,
        lambda ask: _application(ask, ask.queue().applications),
    ),
    Route(
        f"{_P}/application/{{application}}",
        "One active application",
        Application,
        lambda ask: _application(ask, ask.partition().applications),
    ),
    Route(
        f"{_P}/applications/{{state}}",
        "The active, rejected or completed applications",
        list[Application],
        _applications,
        ("status",),
    ),
    Route(f"{_P}/nodes", "All nodes", list[Node], _nodes),
    Route(f"{_P}/node/{{node}}", "One node", Node, _node),
    Route(
        f"{_P}/usage/users",
        "What each user uses",
        list[UserUsage],
        lambda ask: _all_usage(usage.users(ask.state), usage.user),
    ),
    Route(
        f"{_P}/usage/groups",
        "What each group with a limit uses",
        list[GroupUsage],
        lambda ask: _all_usage(usage.groups(ask.state), usage.group),
    ),
    Route(f"{_P}/usage/user/{{user}}", "What one user uses", UserUsage, _user),
    Route(f"{_P}/usage/group/{{group}}", "What one group uses", GroupUsage, _group),
    Route(
        "/ws/v1/history/apps",
        "Running applications, each minute of the last day",
        list[ApplicationSample],
        lambda ask: list(ask.source.application_history),
    ),
    Route(
        "/ws/v1/history/containers",
        "Placed pods, each minute of the last day",
        list[ContainerSample],
        lambda ask: list(ask.source.container_history),
    ),
    Route("/ws/v1/scheduler/healthcheck", "The latest health check; 200 also when unhealthy", Health, _health),
    Route(
        "/ws/v1/scheduler/node-utilizations",
        "Nodes by how much of each resource is used",
        list[Utilization],
        lambda ask: nodes.utilizations(ask.engine),
    ),
    Route("/ws/v1/events/batch", "Past events", EventBatch, _event_batch, ("start", "count")),
)

"""One moment of the live state, taken in one go so that it is consistent, and cheaply: most of it is references."""

from collections.abc import Collection, Generator, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from yk_shim.config.queues.document import QueueConfig, Quota
from yk_shim.core.account import Account
from yk_shim.core.gang.record import Gang
from yk_shim.core.records import Application, Cohort, Line, Task
from yk_shim.core.state import State
from yk_shim.engine.engine import Engine
from yk_shim.fit.node import Resident
from yk_shim.fit.shape import Shape
from yk_shim.model.objects import Node, Pod
from yk_shim.model.resources import Resources, Total

# Copying more would hold up the event loop, and rehearsing with more would keep the user waiting.
MOST_RIVALS = 2000


class PicturedNode(NamedTuple):
    object: Node
    used: Total
    lasting: Total
    residents: list[Resident]


class PicturedQueue(NamedTuple):
    config: QueueConfig
    quota: Quota
    # Where its quota is set, if not in an entry of its own.
    where: str


class PicturedApplication(NamedTuple):
    record: Application
    pods: int


class PicturedGang(NamedTuple):
    gathering: int
    retreats: int
    placed: list[Task]


class PicturedLine(NamedTuple):
    parked_on: Account | Shape | Gang | None
    reserved: list[str]


class Waiting(NamedTuple):
    task: Task
    app: Application
    line: Line
    pod: Pod
    request: Resources


@dataclass
class Goal:
    """The pod, or for a pod of a gang that has not started, the gang's placeholders."""

    task: Task
    app: Application
    gang: Gang | None


class Picture:
    """Live records serve only as keys. It is `whole` unless there were too many rivals, which are then left out."""

    def __init__(self, engine: Engine, goal: Goal, nodes: list[PicturedNode], now: float) -> None:
        state = self._state = engine.state
        self.goal, self.nodes, self.now, self.document = goal, nodes, now, state.queues.document
        self.namespace_labels = dict(state.nodes.scene.namespace_labels)
        self.queues = {
            queue.path: PicturedQueue(queue.config, queue.quota, self._source_of_quota(queue.path))
            for queue in state.queues
        }
        self.accounts = {
            account: replace(account, used=dict(account.used))
            for queue in state.queues
            for account in (queue.account, *queue.limit_accounts.values())
        }
        self.whole, self.waiting = _rivals(state.backlog.lines.values(), goal)
        self._applications: dict[Application, PicturedApplication] = {}
        for app in {each.app for each in self.waiting}:
            self.application(app)
        reserved, lines = engine.cycle.reservations.by_line, dict.fromkeys(each.line for each in self.waiting)
        self.lines = {
            line: PicturedLine(line.parked_on, [node.name for node in reserved.get(line, ())]) for line in lines
        }
        self.gangs = {
            gang: PicturedGang(gang.gathering, gang.retreats, [replace(task) for task in gang.placed])
            for gang in state.forming_gangs
            if gang.app in self._applications
        }
        uses_storage = any(each.pod.uses_storage for each in self.waiting)
        storage = state.nodes.scene.storage
        self.storage = list(storage.catalog.objects.values()) if uses_storage else []
        self.storage_choices = list(storage.assumed.values()) if uses_storage else []
        # Otherwise only the sums on each node matter.
        self.needs_residents = any(
            line.shape.needs or state.nodes.is_outdated(line.head.pod, line.shape) for line in lines
        )

    def application(self, app: Application) -> PicturedApplication:
        """One without waiting pods is pictured only if one of its pods is to end."""
        if app not in self._applications:
            record = replace(app, allocated=dict(app.allocated), tasks={}, cohorts={}, gang=None)
            self._applications[app] = PicturedApplication(record, len(app.tasks))
        return self._applications[app]

    def owner_of(self, resident: Resident) -> Application | None:
        task = self._state.tasks.get(resident.pod.metadata.uid)
        known = task is not None and task.app is not None and all(each in self.accounts for each in task.app.accounts)
        return task.app if task and known else None

    def _source_of_quota(self, path: str) -> str:
        queue = self._state.queues.by_path[path]
        if queue.draining:
            return "the queue is draining, so list it in queues.yaml again"
        if queue.managed:
            return ""
        if namespace := self._state.queues.namespace_that_sizes(queue):
            return f"in the quota annotations of namespace {namespace}"
        return "it comes from a childtemplate, so list the queue in queues.yaml to raise it alone"


def picture_nodes(state: State) -> Generator[None, None, list[PicturedNode]]:
    """Too much for one go, so it is done just before the rest."""
    nodes = []
    for node in list(state.nodes.by_name.values()):
        if node.object is not None:
            nodes.append(PicturedNode(node.object, dict(node.used), dict(node.lasting), [*node.residents.values()]))
        yield
    return nodes


def _rivals(lines: Collection[Line], goal: Goal) -> tuple[bool, list[Waiting]]:
    heads_only: set[Line] = set()
    if sum(line.size for line in lines) > MOST_RIVALS:
        # These stay parked whatever is done for the goal; one pod of each keeps its queue's priority.
        heads_only = {line for line in lines if _is_stuck_elsewhere(line, goal)}
    if sum(1 if line in heads_only else line.size for line in lines) > MOST_RIVALS:
        return False, _waiting(_tasks_of(goal.gang.cohorts) if goal.gang else [goal.task])
    return True, _waiting(
        task for line in lines for task in ([line.head] if line in heads_only else _tasks_of(line.cohorts))
    )


def _is_stuck_elsewhere(line: Line, goal: Goal) -> bool:
    return isinstance(line.parked_on, Account) and line.parked_on not in goal.app.accounts and not line.gang


def _tasks_of(cohorts: Iterable[Cohort]) -> list[Task]:
    return [task for cohort in cohorts for task in cohort.tasks]


def _waiting(tasks: Iterable[Task]) -> list[Waiting]:
    return [Waiting(task, task.cohort.app, task.cohort.line, task.pod, task.request) for task in tasks if task.cohort]

"""A private copy of the state, made from a picture. Changes are made to it, and the real cycle runs on it."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from yk_shim.core.account import Account
from yk_shim.core.cycle import Cycle
from yk_shim.core.gang.record import Gang
from yk_shim.core.records import Application, Line, Task
from yk_shim.core.state import State
from yk_shim.core.stopwatch import Stopwatch
from yk_shim.engine.engine import SLICE
from yk_shim.engine.explain import variants
from yk_shim.engine.explain.changes import APPLICATIONS, AddNodes, Change, EditPod, EndPods, RaiseLimit, Uncordon
from yk_shim.engine.explain.picture import Picture, PicturedLine, PicturedNode
from yk_shim.fit.node import Resident
from yk_shim.model.effects import Ref
from yk_shim.model.objects import ObjectMeta, Pod
from yk_shim.model.resources import add

_COPIES_PER_UNIT = 4


class Twin:
    """Its generators yield after each unit of work, of about one placement."""

    def __init__(self, picture: Picture) -> None:
        self.picture, self.state = picture, State()
        self.state.journal.keep(0)
        self.nodes = self.state.nodes
        self.placements = 0
        self._cycle = Cycle(self.state, Stopwatch())
        self._accounts: dict[Account, Account] = {}
        self._applications: dict[Application, Application] = {}
        self._ended: Counter[Application] = Counter()
        self._in_sums: dict[str, PicturedNode] = {}
        self._new_nodes = count(1)

    @property
    def app(self) -> Application:
        return self._applications[self.picture.goal.app]

    @property
    def gang(self) -> Gang | None:
        return self.app.gang if self.picture.goal.gang else None

    @property
    def task(self) -> Task:
        """Of a goal that is not a gang."""
        return self.state.tasks[self.picture.goal.task.ref.uid]

    @property
    def has_arrived(self) -> bool:
        return not self.gang.cohorts if self.gang else bool(self.task.node)

    def build(self, changes: Sequence[Change]) -> Iterator[None]:
        self._copy_queues()
        yield from self._copy_nodes()
        self._copy_gangs()
        yield from self._copy_waiting(changes)
        for change in changes:
            self.apply(change)
            yield

    def run(self) -> Iterator[None]:
        """Until the goal has its room, or nothing more can be placed. As in the engine, gangs wake after a slice."""
        gangs_woken = False
        while not self.has_arrived and (not gangs_woken or self._cycle.has_work()):
            for _ in range(SLICE):
                if not self.has_arrived:
                    self._cycle.run(1, self.picture.now, self._count_placement)
                    yield
            if not gangs_woken:
                self.state.backlog.wake(line for line in self.state.backlog.lines.values() if line.gang)
                gangs_woken = True

    def wake_all(self) -> None:
        """For changes that were made under a pretence, which drops their news."""
        self.state.backlog.wake(line for line in self.state.backlog.lines.values() if line.parked_on is line.shape)

    def apply(self, change: Change) -> None:
        """Changes to the pod itself take effect only in `build`."""
        match change:
            case RaiseLimit():
                self._raise(change)
            case AddNodes():
                for _ in range(change.count):
                    self.add_node(change)
            case Uncordon() if node := self.nodes.by_name[change.node].object:
                self.state.set_node(variants.uncordoned(node))
            case EndPods():
                self.itemise(change.node)
                for pod in change.pods:
                    self._end(self.nodes.residents[pod.uid])

    def account_of(self, change: RaiseLimit) -> Account:
        queue = self.state.queues.by_path[change.queue]
        return queue.account if change.limit == "queue" else queue.limit_accounts[change.limit, change.name]

    def add_node(self, change: AddNodes) -> ObjectMeta:
        node = variants.new_node(change, next(self._new_nodes))
        self.state.set_node(node)
        return node.metadata

    def itemise(self, name: str) -> None:
        """Put a node's pods in the place of their sums."""
        if pictured := self._in_sums.pop(name, None):
            for lasting in (True, False):
                self.nodes.move_out(_sum_uid(name, lasting=lasting))
            self._move_in(pictured)

    def _count_placement(self, _: Task) -> None:
        self.placements += 1

    def _copy_queues(self) -> None:
        state, picture = self.state, self.picture
        state.load_queues(picture.document)
        for path, pictured in picture.queues.items():
            queue = state.queues.provide(path)
            queue.config, queue.quota = pictured.config, pictured.quota
        for live, figures in picture.accounts.items():
            account = self._accounts[live] = replace(figures, used=dict(figures.used))
            queue = state.queues.by_path[account.queue_path]
            if account.kind == "queue":
                queue.account = account
            else:
                queue.limit_accounts[account.kind, account.name] = account

    def _copy_nodes(self) -> Iterator[None]:
        picture, storage = self.picture, self.nodes.scene.storage
        self.nodes.scene.namespace_labels.update(picture.namespace_labels)
        for number, stored in enumerate(picture.storage):
            storage.put(stored)
            if not number % _COPIES_PER_UNIT:
                yield
        for choice in picture.storage_choices:
            storage.assume(choice)
        for pictured in picture.nodes:
            self.nodes.set_node(pictured.object)
            if picture.needs_residents:
                self._move_in(pictured)
                yield from (None for _ in pictured.residents[:: 4 * _COPIES_PER_UNIT])
            else:
                self._move_in_sums(pictured)
            yield

    def _move_in(self, pictured: PicturedNode) -> None:
        for resident in pictured.residents:
            self.nodes.move_in(Resident(resident.pod, resident.node, resident.request, resident.lasting))

    def _move_in_sums(self, pictured: PicturedNode) -> None:
        name, passing = pictured.object.metadata.name, dict(pictured.used)
        add(passing, pictured.lasting, -1)
        for lasting, amounts in ((True, pictured.lasting), (False, passing)):
            pod = Pod(ObjectMeta(uid=_sum_uid(name, lasting=lasting)))
            self.nodes.move_in(Resident(pod, name, amounts, lasting))
        self._in_sums[name] = pictured

    def _copy_gangs(self) -> None:
        for live, pictured in sorted(self.picture.gangs.items(), key=lambda each: each[1].gathering):
            app = self._application(live.app)
            gang = app.gang = Gang(app, live.definition, live.namespace)
            gang.retreats = pictured.retreats
            gang.placed = dict.fromkeys(task for task in pictured.placed if task.node in self.nodes.by_name)
            self.state.forming_gangs[gang] = None
            if pictured.gathering:
                self.state.let_gather(gang)

    def _copy_waiting(self, changes: Sequence[Change]) -> Iterator[None]:
        state, picture = self.state, self.picture
        lines: dict[Line, Line] = {}
        for live_task, live_app, live_line, pod, request in picture.waiting:
            app = self._application(live_app)
            task = Task(live_task.ref, pod, request, live_task.created, live_task.arrival, app=app)
            task.placeholder = live_task.placeholder
            if live_task is picture.goal.task:
                task.pod = variants.edited(pod, changes)
                if any(isinstance(change, EditPod) for change in changes):  # It is a new pod, and joins at the back.
                    task.created, task.arrival = picture.now, sys.maxsize
            state.tasks[task.ref.uid] = app.tasks[task.ref.uid] = task
            state.enqueue(task)
            if task.cohort is not None and task.pod is pod:
                lines[live_line] = task.cohort.line
            yield
        for live_line, line in lines.items():
            self._copy_standing(picture.lines[live_line], line)

    def _copy_standing(self, pictured: PicturedLine, line: Line) -> None:
        """A line that lacks a node is simply tried again."""
        if line.parked_on is None and isinstance(pictured.parked_on, Account):
            self.state.backlog.park(line, self._accounts[pictured.parked_on])
        elif isinstance(pictured.parked_on, Gang) and line.gang is not None:
            self.state.backlog.park(line, line.gang)
        for name in pictured.reserved:
            if name in self.nodes.by_name:
                self._cycle.reservations.take_over(line, self.nodes.by_name[name], self.picture.now)

    def _application(self, live: Application) -> Application:
        """The copied accounts already count what it holds."""
        if live not in self._applications:
            record = self.picture.application(live).record
            app = self._applications[live] = Application(
                record.submission,
                self.state.queues.by_path[record.queue.path],
                record.submitted,
                record.arrival,
                record.originator,
                state=record.state,
                accounts=tuple(self._accounts[each] for each in record.accounts),
                counted_in=tuple(self._accounts[each] for each in record.counted_in),
                allocated=dict(record.allocated),
            )
            app.queue.applications[app.id] = app
        return self._applications[live]

    def _raise(self, change: RaiseLimit) -> None:
        queue, account = self.state.queues.by_path[change.queue], self.account_of(change)
        if change.resource == APPLICATIONS:
            account.max_applications = change.to
        else:
            account.max = {**account.max, change.resource: change.to}
        if account is queue.account:  # Shares, and so the order of queues, can be relative to the max.
            queue.quota = replace(queue.quota, max=account.max, max_applications=account.max_applications)
            self.state.backlog.capacity_changed = True
        self.state.ledger.relieved[account] = None

    def _end(self, resident: Resident) -> None:
        metadata, live = resident.pod.metadata, self.picture.owner_of(resident)
        if live is None:
            self.nodes.move_out(metadata.uid)
            return
        app, ref = self._application(live), Ref("Pod", metadata.namespace, metadata.name, metadata.uid)
        task = Task(ref, resident.pod, resident.request, 0.0, 0, app=app, node=resident.node)
        self._ended[app] += 1
        if self._ended[app] < self.picture.application(live).pods:
            self.state.release(task)
        else:
            app.tasks[ref.uid] = task
            self.state.leave(task)


def _sum_uid(node: str, *, lasting: bool) -> str:
    return f"{'lasting' if lasting else 'passing'} pods of {node}"

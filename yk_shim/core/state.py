"""All that the scheduler knows, and the changes that keep its parts in step with one another."""

from collections.abc import Iterable

from yk_shim.config.namespace_quota import NamespaceQuota
from yk_shim.config.queues.document import QueueDocument
from yk_shim.core.backlog import Backlog
from yk_shim.core.chronicle import Chronicle
from yk_shim.core.journal import Change, Journal
from yk_shim.core.ledger import Ledger
from yk_shim.core.queues.placement import PlacementError, place
from yk_shim.core.queues.queue import Queue
from yk_shim.core.queues.tree import QueueTree
from yk_shim.core.records import Application, Submission, Task
from yk_shim.fit.node import Resident
from yk_shim.fit.nodes import Nodes
from yk_shim.lifecycle.application import APPLICATIONS, AppState
from yk_shim.lifecycle.machine import InvariantError
from yk_shim.model.objects import Node, ObjectMeta, Pod
from yk_shim.model.resources import Resources


class State:
    def __init__(self) -> None:
        self.journal = Journal()
        self.chronicle = Chronicle(self.journal)
        self.nodes = Nodes()
        self.queues = QueueTree(self.chronicle)
        self.ledger = Ledger(self.nodes, self.chronicle)
        self.backlog = Backlog(self.queues.root, self.nodes)
        self.tasks: dict[str, Task] = {}
        self.applications: dict[str, Application] = {}

    def load_queues(self, document: QueueDocument) -> None:
        self.queues.load(document)
        self.nodes.table.set_policy(document.node_policy)
        for app in self.applications.values():
            self.ledger.open_accounts(app)
        self._quotas_changed(self.queues)

    def set_namespace_quota(self, namespace: str, quota: NamespaceQuota | None) -> None:
        if quota is None:
            del self.queues.namespace_quotas[namespace]
        else:
            self.queues.namespace_quotas[namespace] = quota
        self._apply_quotas(queue for queue in self.queues if namespace in queue.namespaces)

    def set_node(self, node: Node) -> None:
        known = self.nodes.by_name.get(node.metadata.name)
        old, old_capacity = (known.object, known.capacity) if known else (None, {})
        if self.nodes.set_node(node):
            record = self.nodes.by_name[node.metadata.name]
            self.chronicle.node_seen(record, old, old_capacity)
            self.backlog.capacity_changed |= record.capacity != old_capacity

    def remove_node(self, gone: ObjectMeta) -> None:
        if self.nodes.remove_node(gone):
            self.chronicle.node_gone(gone.name)
            self.backlog.capacity_changed = True

    def occupy(self, pod: Pod, request: Resources) -> None:
        """Count another scheduler's pod. Nothing tells us when it will end, so no reservation waits for it."""
        uid, node = pod.metadata.uid, pod.spec.node_name
        known = self.nodes.residents.get(uid)
        if known is not None and known.request == request:
            self.nodes.follow(pod)
            return
        self.vacate(uid)
        self.nodes.move_in(Resident(pod, node, request, lasting=True))
        self.chronicle.occupied(Change.ADD, node, uid, request)

    def vacate(self, uid: str) -> None:
        if resident := self.nodes.residents.get(uid):
            self.nodes.move_out(uid)
            self.chronicle.occupied(Change.REMOVE, resident.node, uid, resident.request)

    def open_application(self, submission: Submission, first: Task) -> Application:
        """Raises PlacementError."""
        try:
            queue = self.queues.provide(place(self.queues, submission))
        except PlacementError as error:
            self.chronicle.rejected(submission, str(error))
            raise
        app = self.applications[submission.app_id] = Application(
            submission, queue, first.created, first.arrival, first.ref.uid
        )
        self.queues.enter(app)
        self.ledger.open_accounts(app)
        self._apply_quotas([queue])
        self.chronicle.opened(app)
        return app

    def close_application(self, app: Application) -> None:
        self._fire(app, "CompleteApplication")
        del self.applications[app.id]
        self.ledger.close_accounts(app)
        self.queues.leave(app)
        self._apply_quotas([app.queue])

    def join(self, app: Application, task: Task) -> None:
        task.app, app.tasks[task.ref.uid] = app, task
        app.submitted = min(app.submitted, task.created)
        if app.state is AppState.COMPLETING and all(queue.account.has_slot for queue in app.queue.chain):
            self._fire(app, "RunApplication")
        elif app.state in (AppState.NEW, AppState.COMPLETING):
            self._fire(app, "AcceptApplication")

    def leave(self, task: Task) -> None:
        app = app_of(task)
        if task.cohort is not None:
            self.chronicle.withdrawn(app, task)
            self.backlog.remove(task)
        if task.node:
            self.release(task)
        task.app = None
        del app.tasks[task.ref.uid]
        if not app.tasks:
            self._fire(app, "IdleApplication")

    def enqueue(self, task: Task) -> None:
        self.backlog.add(app_of(task), task, self.nodes.shape_of(task.pod, task.request))
        self.chronicle.requested(app_of(task), task)

    def reshape(self, task: Task) -> None:
        """Move a task to the line of the shape that it has now."""
        self.backlog.remove(task)
        self.backlog.add(app_of(task), task, self.nodes.shape_of(task.pod, task.request))

    def allocate(self, task: Task, node: str) -> None:
        """Whatever the limits say: the cycle has checked them, and a pod that is bound is a fact."""
        app = app_of(task)
        self.ledger.charge(app, task, node)
        self.backlog.remove(task)
        if app.state is AppState.ACCEPTED:
            self._fire(app, "RunApplication")
        else:
            self._holdings_changed(app)

    def release(self, task: Task) -> None:
        app = app_of(task)
        self.ledger.release(app, task)
        self._holdings_changed(app)

    def _fire(self, app: Application, event: str) -> None:
        APPLICATIONS.fire(app, event)
        self.chronicle.entered_state(app)
        self._holdings_changed(app)

    def _holdings_changed(self, app: Application) -> None:
        if self.ledger.recount(app):
            self.backlog.realign(app)
        self.backlog.rerank(app)

    def _apply_quotas(self, queues: Iterable[Queue]) -> None:
        self._quotas_changed([queue for queue in queues if self.queues.apply_quota(queue)])

    def _quotas_changed(self, queues: Iterable[Queue]) -> None:
        for queue in queues:
            for app in queue.applications.values():
                self.backlog.realign(app)
                self.backlog.rerank(app)
            self.ledger.relieved.update(dict.fromkeys([queue.account, *queue.limit_accounts.values()]))
            self.backlog.rerank_queues([queue])


def app_of(task: Task) -> Application:
    if task.app is None:
        raise InvariantError(f"{task} has no application in state {task.state.value}, after {task.history}")
    return task.app

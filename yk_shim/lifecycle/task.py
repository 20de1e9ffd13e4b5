"""The states of a task, which is one pod of ours.

    New -> Pending -> Scheduling -> Allocated -> Bound -> Completed
     |        ^                         |
     |        +------ bind refused -----+
     +-> Rejected -> Failed

Pending is passed at once, except while a task backs off after a refused bind. Allocated means assumed:
the room is charged, and the Binding is on its way. A pod that someone else binds becomes Bound from any state.
"""

from enum import Enum

from yk_shim.lifecycle.machine import SharedMachine


class TaskState(Enum):
    NEW = "New"
    PENDING = "Pending"
    SCHEDULING = "Scheduling"
    ALLOCATED = "Allocated"
    BOUND = "Bound"
    REJECTED = "Rejected"
    FAILED = "Failed"
    COMPLETED = "Completed"


_S = TaskState
_UNBOUND = (_S.NEW, _S.PENDING, _S.SCHEDULING, _S.ALLOCATED, _S.REJECTED)

TASKS = SharedMachine(
    TaskState,
    [
        ("InitTask", [_S.NEW], _S.PENDING),
        ("SubmitTask", [_S.PENDING], _S.SCHEDULING),
        ("TaskAllocated", [_S.SCHEDULING], _S.ALLOCATED),
        ("TaskBindFailed", [_S.ALLOCATED], _S.PENDING),
        ("TaskBound", _UNBOUND, _S.BOUND),
        ("TaskRejected", [_S.NEW], _S.REJECTED),
        ("TaskFail", [_S.REJECTED], _S.FAILED),
        # The pod or the policy changed under a waiting task, so it is judged afresh.
        ("ResetTask", [_S.PENDING, _S.SCHEDULING, _S.REJECTED], _S.NEW),
        ("CompleteTask", [*_UNBOUND, _S.BOUND], _S.COMPLETED),
    ],
)

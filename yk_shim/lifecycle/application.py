"""The states of an application.

    New -> Accepted -> Running <-> Completing -> Completed
              +<-> Resuming              a Soft gang gave up
              +--> Failing -> Failed     a Hard gang timed out

One that gets no queue leaves only a note of its rejection in the journal.
Running takes one of a queue's `maxapplications`. So a Completing application that gets a new pod goes back to
Accepted, not Running, when they are all taken.
"""

from enum import Enum

from yk_shim.lifecycle.machine import SharedMachine


class AppState(Enum):
    NEW = "New"
    ACCEPTED = "Accepted"
    RUNNING = "Running"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    RESUMING = "Resuming"
    FAILING = "Failing"
    FAILED = "Failed"


ENDED = (AppState.COMPLETED, AppState.FAILED)
_S = AppState

APPLICATIONS = SharedMachine(
    AppState,
    [
        ("AcceptApplication", [_S.NEW, _S.COMPLETING, _S.RESUMING], _S.ACCEPTED),
        ("RunApplication", [_S.ACCEPTED, _S.COMPLETING], _S.RUNNING),
        ("IdleApplication", [_S.ACCEPTED, _S.RUNNING], _S.COMPLETING),
        ("CompleteApplication", [_S.COMPLETING], _S.COMPLETED),
        ("CompleteApplication", [_S.FAILING], _S.FAILED),
        ("ResumeApplication", [_S.ACCEPTED], _S.RESUMING),
        ("FailApplication", [_S.ACCEPTED], _S.FAILING),
    ],
)

"""One `transitions` machine serves every record of a kind: a machine per task would cost 21 kB each."""

import logging
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any, Protocol

from transitions import Machine, MachineError

# It logs each step at INFO.
logging.getLogger("transitions").setLevel(logging.WARNING)

_HISTORY_KEPT = 8


class InvariantError(Exception):
    """The engine contradicts itself. This is our bug: the process exits, and a restart rebuilds the state."""


class Record(Protocol):
    state: Any
    history: tuple[str, ...]


class SharedMachine:
    def __init__(self, states: type[Enum], table: Iterable[tuple[str, Sequence[Enum], Enum]]) -> None:
        machine = Machine(model=None, states=states, initial=next(iter(states)), auto_transitions=False)
        for event, sources, target in table:
            machine.add_transition(event, list(sources), target)
        self._events = machine.events
        # The machine has no callbacks or conditions, so it need be asked only once about each step. Asking it every
        # time took over a quarter of the engine's work.
        self._steps: dict[tuple[str, Enum, tuple[str, ...]], tuple[Enum, tuple[str, ...]]] = {}

    def fire(self, record: Record, event: str) -> None:
        step = event, record.state, record.history
        outcome = self._steps.get(step)
        if outcome is None:
            try:
                self._events[event].trigger(record)
            except MachineError as error:
                where = f"in state {record.state.value}, after {record.history}"
                raise InvariantError(f"{record}: {event} {where}") from error
            outcome = self._steps[step] = record.state, (*record.history[1 - _HISTORY_KEPT :], event)
        record.state, record.history = outcome

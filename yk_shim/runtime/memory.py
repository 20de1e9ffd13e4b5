"""Keeping Python's cycle collector out of the scheduler's way."""

import gc

_YOUNG_OBJECTS = 20_000


def tune_collector() -> None:
    """Call it once everything is imported.

    Reference counts free nearly all of the engine's records. At the default threshold of 700, a burst of pods sets
    off one pass after another over every task, and a pass takes a third of a second at 150,000 of them.
    """
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, *gc.get_threshold()[1:])

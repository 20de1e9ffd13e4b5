"""Events in, effects out. No I/O, clock or threads."""

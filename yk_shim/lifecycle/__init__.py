"""The state machines of tasks and applications."""

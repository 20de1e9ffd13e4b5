"""The scheduler process: one event loop that wires watches, engine, writes and HTTP together."""

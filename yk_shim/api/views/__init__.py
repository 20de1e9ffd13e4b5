"""From the engine's state to replies. Views only read, and run only on the event loop."""

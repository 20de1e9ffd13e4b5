"""The scheduler's HTTP routes: probes and metrics."""

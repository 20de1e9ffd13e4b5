"""The scheduler's Prometheus metrics."""

"""The scheduler's HTTP routes: YuniKorn's REST API, probes and metrics."""

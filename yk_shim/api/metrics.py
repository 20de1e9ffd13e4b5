"""The scheduler's own Prometheus metrics, built from the published status at each scrape."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from yk_shim.api.status import Status


class StatusCollector(Collector):
    def __init__(self, status: Callable[[], Status]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        modes = {mode: mode == status.policy_mode for mode in ("warn", "reject")}
        yield gauge("yk_shim_ready", "1 while the scheduler is ready.", [], {(): status.not_ready is None})
        yield gauge("yk_shim_config_valid", "0 while the ConfigMaps have an error.", [], {(): status.config_valid})
        yield gauge("yk_shim_metadata_policy", "1 for the mode in force.", ["mode"], modes)
        yield gauge("yk_shim_nodes", "Nodes in the cluster.", [], {(): status.nodes})
        yield gauge("yk_shim_applications", "Applications that have not ended.", [], {(): status.applications})
        yield gauge("yk_shim_pods", "Our pods: held, waiting, or placed on a node.", ["state"], status.pods)
        yield counter("yk_shim_pods_bound", "Pods that this process bound.", [], {(): status.bound})
        yield counter("yk_shim_pods_rejected", "Pods that this process failed.", ["reason"], status.rejections)
        yield counter("yk_shim_metadata_warnings", "Conflicts that were warned about.", ["conflict"], status.warnings)
        yield counter("yk_shim_writes", "Writes to the API server.", ["kind", "outcome"], status.writes)
        yield gauge("yk_shim_writes_queued", "Writes that wait to be sent.", ["kind"], status.queued_writes)
        yield counter("yk_shim_lists", "Full lists; more than one means a lost watch.", ["resource"], status.lists)


def gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    return _filled(GaugeMetricFamily(name, meaning, labels=labels), values)


def counter(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    return _filled(CounterMetricFamily(name, meaning, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, float]) -> Metric:
    """Each key is a tuple of label values, or the one value."""
    for key, value in values.items():
        family.add_metric(key if isinstance(key, tuple) else (key,), value)
    return family

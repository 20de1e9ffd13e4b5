"""The scheduler's configuration in force: the settings and the queues, each the last good one."""

from collections.abc import Mapping

from yk_shim.config.errors import ConfigError
from yk_shim.config.live import LiveConfig
from yk_shim.config.queues.document import QueueDocument
from yk_shim.config.queues.loader import load_queues
from yk_shim.config.settings import Settings
from yk_shim.model.objects import ConfigMap


class SchedulerConfig:
    def __init__(self, overrides: Mapping[str, str]) -> None:
        self._live = LiveConfig(overrides)
        self._text: str | None = None
        self._queue_problems: tuple[str, ...] = ()
        self.queues: QueueDocument | None = None
        # The entries that `settings` was read from, as they were typed.
        self.entries: Mapping[str, str] = {}
        self.problems: tuple[str, ...] = ()
        self.warnings: tuple[str, ...] = ()

    @property
    def settings(self) -> Settings | None:
        return self._live.settings

    def update(self, config_maps: Mapping[str, ConfigMap]) -> None:
        """Take the current ConfigMaps, by name. `problems` and `warnings` then describe them."""
        live = self._live
        live.update(config_maps)
        self.warnings = live.warnings
        if live.settings is not None and live.entries is not None:
            if not live.problems:
                self.entries = live.entries
            key = live.settings.queues_key
            self._load(key, live.entries.get(key, ""))
        self.problems = (*live.problems, *self._queue_problems)

    def _load(self, key: str, text: str) -> None:
        if text == self._text:
            return
        self._text = text
        try:
            self.queues = load_queues(text)
        except ConfigError as error:
            self._queue_problems = tuple(f"{key}: {problem}" for problem in error.problems)
        else:
            self._queue_problems = ()
            self.warnings += tuple(f"{key}: {warning}" for warning in self.queues.warnings)

"""All that replies are made from: the engine, and what the API keeps beside it. It lives on the event loop."""

import uuid
from collections import deque
from collections.abc import Callable, Mapping

from yk_shim.api.feed import Feed
from yk_shim.api.replies.scheduler import ApplicationSample, ContainerSample, Health
from yk_shim.api.slices import Work
from yk_shim.api.views.health import check_health
from yk_shim.api.views.units import nanoseconds
from yk_shim.config.settings import Settings
from yk_shim.engine.engine import Engine
from yk_shim.model.resources import PODS

_SAMPLE_SECONDS = 60.0
_SAMPLES_KEPT = 1440


class Source:
    """`entries` gives the settings as they were typed."""

    def __init__(self, engine: Engine, now: Callable[[], float], entries: Callable[[], Mapping[str, str]]) -> None:
        self.engine, self.now, self.entries = engine, now, entries
        self.started = now()
        self.instance = str(uuid.uuid4())
        self.feed = Feed(engine.state.journal)
        self.application_history: deque[ApplicationSample] = deque(maxlen=_SAMPLES_KEPT)
        self.container_history: deque[ContainerSample] = deque(maxlen=_SAMPLES_KEPT)
        self.health: Health | None = None
        self._next_sample = self.started + _SAMPLE_SECONDS
        self._checked = 0.0

    @property
    def settings(self) -> Settings:
        return self.engine.surroundings.settings

    def follow_events(self) -> Work[None]:
        """To be run several times a second."""
        journal, settings = self.engine.state.journal, self.settings
        if settings.track_events:
            yield from self.feed.deliver()
            journal.keep(settings.events_kept or Settings.events_kept)
        else:
            self.feed.end_all()
            journal.keep(0)

    def keep_records(self, stale: str | None) -> Work[None]:
        """Takes the sample and runs the health check, each if it is due."""
        now, root = self.now(), self.engine.state.queues.root.account
        if now >= self._next_sample:
            self._next_sample = now + _SAMPLE_SECONDS - (now - self._next_sample) % _SAMPLE_SECONDS
            self.application_history.append(ApplicationSample(nanoseconds(now), str(root.applications)))
            self.container_history.append(ContainerSample(nanoseconds(now), str(root.used.get(PODS, 0))))
        if not self.settings.health_interval:
            self.health = None
        elif self.health is None or now >= self._checked + self.settings.health_interval:
            self.health = yield from check_health(self.engine, stale)
            self._checked = self.now()

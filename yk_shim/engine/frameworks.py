"""The seam for software that runs clusters of pods, and whose own resources say what those need.

A framework is as pure as the engine. Its objects arrive as `Seen`, `Gone` and `Unwatched`, like any others.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from yk_shim.config.settings import Settings
from yk_shim.model.events import Gone, Seen, Unwatched
from yk_shim.model.frameworks import Member, NoGang
from yk_shim.model.gangs import GangDefinition
from yk_shim.model.objects import KubeObject, Pod


class Framework(Protocol):
    @property
    def name(self) -> str:
        """As in its members."""

    @property
    def kinds(self) -> Iterable[type[KubeObject]]: ...

    @property
    def annotations(self) -> Iterable[str]:
        """Those of a pod that it reads. The engine drops most others."""

    def is_enabled(self, settings: Settings) -> bool: ...

    def hear(self, news: Seen | Gone | Unwatched) -> Iterable[Hashable]:
        """Returns the clusters whose gang may now be another."""

    def member(self, pod: Pod) -> Member | None: ...

    def gang(self, cluster: Hashable, samples: dict[str, Pod]) -> GangDefinition | NoGang:
        """`samples` has one real pod of each of the framework's groups that has any."""

    def seconds_to_save(self, settings: Settings) -> float:
        """The longest that an eviction of one of its pods waits for `StateSaved`. With 0 nothing is asked."""


class Frameworks:
    def __init__(self, frameworks: Sequence[Framework]) -> None:
        self.by_name = {each.name: each for each in frameworks}
        self.by_kind = {kind: each for each in frameworks for kind in each.kinds}
        self.annotations = tuple(key for each in frameworks for key in each.annotations)
        self._enabled: list[Framework] = []
        self._settings = Settings()

    def configure(self, settings: Settings) -> bool:
        """Returns whether any was switched on or off."""
        before, self._enabled = self._enabled, [each for each in self.by_name.values() if each.is_enabled(settings)]
        self._settings = settings
        return before != self._enabled

    def member(self, pod: Pod) -> Member | None:
        for framework in self._enabled:
            if member := framework.member(pod):
                return member
        return None

    def seconds_to_save(self, member: Member | None) -> float:
        return self.by_name[member.framework].seconds_to_save(self._settings) if member else 0.0

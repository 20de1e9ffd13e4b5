"""The metadata rule: which application id and queue a pod has, and whether its sources disagree.

The webhook and the scheduler both call this, so they cannot reach different verdicts.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from yk_shim.model import keys
from yk_shim.model.text import quoted

Field = Literal["app-id", "queue"]


@dataclass(frozen=True, slots=True)
class Source:
    """One label or annotation that states a value."""

    kind: Literal["label", "annotation"]
    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.kind} {self.key}={quoted(self.value)}"


@dataclass(frozen=True, slots=True)
class Conflict:
    """Sources of one field that disagree. `sources` is in order of precedence, so the first wins."""

    field: Field
    sources: tuple[Source, ...]

    @property
    def winner(self) -> Source:
        return self.sources[0]

    @property
    def losers(self) -> tuple[Source, ...]:
        return tuple(source for source in self.sources if not _agree(self.field, source, self.winner))

    @property
    def message(self) -> str:
        losers = self.losers
        agreeing = "".join(f" (as does {source})" for source in self.sources[1:] if source not in losers)
        return (
            f"inconsistent {self.field}: {self.winner} wins{agreeing} over {' and '.join(map(str, losers))}; "
            f"remove {' and '.join(f'{source.kind} {source.key}' for source in losers)}, "
            "or make the values equal"
        )


@dataclass(frozen=True, slots=True)
class Metadata:
    """What a pod states. With no `app_id` one is generated; with no `queue` the placement rules decide."""

    app_id: str | None
    queue: str | None
    conflicts: tuple[Conflict, ...]

    @property
    def message(self) -> str:
        """Every conflict, on one line; empty for a consistent pod."""
        return ". ".join(conflict.message for conflict in self.conflicts)


def resolve_metadata(
    labels: Mapping[str, str] | None,
    annotations: Mapping[str, str] | None,
    *,
    ignore_legacy_queue: bool = False,
) -> Metadata:
    """Resolve by precedence: canonical label, annotation, legacy label. An empty value counts as absent."""
    labels, annotations = labels or {}, annotations or {}
    app_id, app_id_conflict = _resolve("app-id", labels, annotations, keys.APP_ID, keys.LEGACY_APP_ID)
    legacy_queue = None if ignore_legacy_queue else keys.LEGACY_QUEUE
    queue, queue_conflict = _resolve("queue", labels, annotations, keys.QUEUE, legacy_queue)
    # Spark generates its selector, so it is no statement by the user: a fallback, never a conflict.
    app_id = app_id or labels.get(keys.SPARK_APP_ID) or None
    return Metadata(app_id, queue, app_id_conflict + queue_conflict)


def is_exempt(annotations: Mapping[str, str] | None) -> bool:
    """Placeholders inherit labels that their user cannot fix, and a mirror pod runs whatever we say."""
    annotations = annotations or {}
    return annotations.get(keys.PLACEHOLDER) == "true" or keys.MIRROR_POD in annotations


def _resolve(
    field: Field, labels: Mapping[str, str], annotations: Mapping[str, str], key: str, legacy_key: str | None
) -> tuple[str | None, tuple[Conflict, ...]]:
    label, annotation = labels.get(key), annotations.get(key)
    legacy = labels.get(legacy_key) if legacy_key else None
    winner = label or annotation or legacy or None
    if (not annotation or annotation == winner) and (not legacy or legacy == winner):
        return winner, ()
    stated = (
        Source("label", key, label or ""),
        Source("annotation", key, annotation or ""),
        Source("label", legacy_key or "", legacy or ""),
    )
    conflict = Conflict(field, tuple(source for source in stated if source.value))
    return winner, (conflict,) if conflict.losers else ()


def _agree(field: Field, one: Source, other: Source) -> bool:
    if field == "queue":
        return one.value.lower() == other.value.lower()
    return one.value == other.value

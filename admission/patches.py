"""JSON Patch operations that touch only the keys that change.

A patch that does not apply fails the user's request whatever the failure policy is, so a missing parent is created.
"""

from collections.abc import Mapping
from functools import cache

from jsonpatch import JsonPointer

from admission.review import Operation
from admission.templates import Template


def add(value: object, *path: str) -> Operation:
    return {"op": "add", "path": _pointer(path), "value": value}


def add_labels(pod: Template, labels: Mapping[str, str]) -> list[Operation]:
    if not labels:
        return []
    if pod.metadata is None:
        return [add({"labels": labels}, "metadata")]
    if pod.metadata.labels is None:
        return [add(labels, "metadata", "labels")]
    return [add(value, "metadata", "labels", key) for key, value in labels.items()]


@cache  # Paths are made of our own few keys, never of a user's.
def _pointer(path: tuple[str, ...]) -> str:
    return str(JsonPointer.from_parts(path).path)

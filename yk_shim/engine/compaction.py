"""Keeping pods small. Every pod of the cluster is kept, and replicas differ in little but their names."""

from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from yk_shim.model import keys
from yk_shim.model.objects import Pod

T = TypeVar("T")

_READ_ANNOTATIONS = ("yunikorn.apache.org/", keys.PLACEHOLDER, keys.MIRROR_POD, keys.DERIVED_GANG)
_PARTS_KEPT = 4096
# A part is remembered by its whole text, so a very large one would cost more than it saves.
_LARGEST_PART_BYTES = 32 * 1024

_encode = msgspec.msgpack.Encoder().encode


class Compactor:
    def __init__(self, more_annotations: tuple[str, ...] = ()) -> None:
        self._annotations = _READ_ANNOTATIONS + more_annotations
        self._parts: dict[tuple[type, bytes], Any] = {}

    def compact(self, pod: Pod) -> Pod:
        """Without what the engine never reads, and sharing its parts with pods that were seen lately."""
        metadata, spec = pod.metadata, pod.spec
        annotations = {key: value for key, value in metadata.annotations.items() if key.startswith(self._annotations)}
        metadata = replace(
            metadata,
            labels=self._shared(metadata.labels),
            annotations=self._shared(annotations),
            owner_references=self._shared(metadata.owner_references),
        )
        # The node and the volumes are what tells replicas apart; a token's volume has a random name.
        common = self._shared(replace(spec, node_name="", volumes=()))
        spec = replace(common, node_name=spec.node_name, volumes=spec.volumes if pod.uses_storage else ())
        return Pod(metadata, spec, self._shared(pod.status))

    def _shared(self, part: T) -> T:
        text = _encode(part)
        if len(text) > _LARGEST_PART_BYTES:
            return part
        if len(self._parts) >= _PARTS_KEPT:
            self._parts.clear()
        return cast(T, self._parts.setdefault((type(part), text), part))

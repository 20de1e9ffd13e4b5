"""A gang that no pod states. Its placeholders carry the definition, so that it is found again after a restart."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from yk_shim.model import keys
from yk_shim.model.gang_parameters import DEFAULT_TIMEOUT
from yk_shim.model.gangs import GangDefinition
from yk_shim.model.json_forms import FormError
from yk_shim.model.objects import Trimmed
from yk_shim.model.task_groups import read_task_groups


class _Derivation(Trimmed, frozen=True):
    """What the `task-groups` annotation has no place for."""

    revision: str
    priority_classes: dict[str, str]


def derive_gang(
    groups: Sequence[Mapping[str, Any]], priority_classes: Mapping[str, str], revision: str
) -> GangDefinition:
    """`groups` are as in the `task-groups` annotation, and get the same checks. Raises FormError."""
    text = json.dumps(groups, sort_keys=True, separators=(",", ":"))
    return _definition(text, _Derivation(revision, {name: each for name, each in priority_classes.items() if each}))


def read_derived_gang(annotations: Mapping[str, str]) -> GangDefinition | None:
    """Of a placeholder."""
    try:
        derivation = msgspec.json.decode(annotations.get(keys.DERIVED_GANG, ""), type=_Derivation)
        definition = _definition(annotations.get(keys.TASK_GROUPS, ""), derivation)
    except (msgspec.DecodeError, FormError, RecursionError):
        return None
    return definition if definition.groups and definition.revision else None


def was_made_for(definition: GangDefinition, annotations: Mapping[str, str]) -> bool:
    """Whether a placeholder is not left over from a derived gang that this one has replaced."""
    if not definition.revision:
        return keys.DERIVED_GANG not in annotations
    return annotations.get(keys.TASK_GROUPS) == definition.annotations[keys.TASK_GROUPS]


def _definition(text: str, derivation: _Derivation) -> GangDefinition:
    groups = tuple(
        dataclasses.replace(group, priority_class=derivation.priority_classes.get(group.name, ""))
        for group in read_task_groups(text, [])
    )
    annotations = {keys.TASK_GROUPS: text, keys.DERIVED_GANG: msgspec.json.encode(derivation).decode()}
    # Soft, as a controller would only make a failed pod again.
    return GangDefinition(groups, False, float(DEFAULT_TIMEOUT), derivation.revision, annotations)

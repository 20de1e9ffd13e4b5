"""Choosing the volumes for a pod on one node: the scalar twin of the `volume_binding` filter."""

from collections import Counter

from yk_shim.fit.volumes import migration, reach
from yk_shim.fit.volumes.storage import Choice, Storage
from yk_shim.fit.volumes.wants import RoomFor, Want, reserved_volume, rivals_of, unbound_claims, want_of
from yk_shim.model.objects import Node, Pod
from yk_shim.model.storage import PersistentVolume


def choose_volumes(storage: Storage, pod: Pod, node: Node) -> list[Choice] | None:
    """A choice for each unbound claim; None if one of them can get no volume there."""
    claims, labels = unbound_claims(storage, pod), node.metadata.labels
    wants = tuple(want_of(storage, claim) for claim in claims)
    choices: list[Choice] = []
    turns: Counter[str] = Counter()
    for claim, want in zip(claims, wants, strict=True):
        volume = None
        if want.is_open:
            taken = {choice.volume.metadata.name for choice in choices if choice.volume}
            graded = storage.free_volumes.ask(want.class_name, rivals_of(wants, want.class_name))
            grades = sorted(grade for grade in graded if turns[want.class_name] in grade[1:])
            turns[want.class_name] += 1
            names = (name for grade in grades for name in graded[grade].usable_from(labels) if name not in taken)
            volume = storage.catalog.get(PersistentVolume, next(names, ""))
        elif want.reserved is not None and reach.includes(want.reserved, labels):
            volume = reserved_volume(storage, claim)
        if volume is None and not _can_provision(storage, want, node):
            return None
        choices.append(Choice(claim, node.metadata.name, volume))
    return choices


def is_usable_from(storage: Storage, volume: PersistentVolume, node: Node) -> bool:
    migrated = migration.migrated_reach(volume)
    if migrated and storage.migrated.get(migrated[0], node.metadata.name):
        return reach.includes(migrated[1], node.metadata.labels)
    return reach.includes(reach.of_volume(volume), node.metadata.labels)


def _can_provision(storage: Storage, want: Want, node: Node) -> bool:
    labels = node.metadata.labels
    if want.node not in (None, node.metadata.name) or not reach.includes(want.provisioned_in, labels):
        return False
    if not want.tracks_capacity:
        return True
    roomy = storage.capacities.ask(want.class_name, RoomFor(want.demand.size))
    return any(any(coverage.usable_from(labels)) for coverage in roomy.values())

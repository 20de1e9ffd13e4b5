"""A node must be in reach of the pod's bound volumes, and have or be able to get one for each unbound claim.

Claims that no node could serve never come here: see `Catalog.obstacle`.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from yk_shim.fit.scene import Scene
from yk_shim.fit.shape import Shape
from yk_shim.fit.table import Mask
from yk_shim.fit.volumes import migration, reach
from yk_shim.fit.volumes.wants import AnyOf, RoomFor, Want, rivals_of, unbound_claims, want_of
from yk_shim.model.objects import Pod

BOUND_CAUSE = "out of reach of the pod's volumes"
SELECTED_CAUSE = "other than the node already selected for the pod's claim"
UNBOUND_CAUSE = "with no volume to bind or provision for the pod's claims"
CAPACITY_CAUSE = "without enough free storage for the pod's claims"


class Need(NamedTuple):
    bound: tuple[tuple[reach.Reach, tuple[str, reach.Reach] | None], ...]
    wants: tuple[Want, ...]


def need_of(scene: Scene, pod: Pod) -> Need | None:
    storage, catalog = scene.storage, scene.storage.catalog
    volumes = filter(None, (catalog.volume_of(claim) for claim in catalog.claims_of(pod) if claim.is_bound))
    reaches = ((reach.of_volume(volume), migration.migrated_reach(volume)) for volume in volumes)
    bound = tuple(each for each in reaches if each != (reach.EVERYWHERE, None))
    wants = tuple(want_of(storage, claim) for claim in unbound_claims(storage, pod))
    return Need(bound, wants) if bound or wants else None


def check(scene: Scene, shape: Shape, need: Need) -> Iterator[tuple[str, Mask]]:
    table, storage = scene.table, scene.storage
    for plain, migrated in need.bound:
        usable = reach.mask_of(table, plain)
        if migrated:
            usable = np.where(storage.migrated.column(migrated[0]), reach.mask_of(table, migrated[1]), usable)
        yield BOUND_CAUSE, usable
    matches = {name: _matches(scene, need.wants, name) for name in {want.class_name for want in need.wants}}
    for want in need.wants:
        if want.node is not None:
            yield SELECTED_CAUSE, table.attribute("name", lambda node: node.metadata.name).among([want.node])
        served = next(matches[want.class_name]) if want.is_open else reach.mask_of(table, want.reserved or ())
        yield UNBOUND_CAUSE, served | reach.mask_of(table, want.provisioned_in)
        if want.tracks_capacity:
            roomy = storage.capacities.ask(want.class_name, RoomFor(want.demand.size))
            yield CAPACITY_CAUSE, served | (roomy[()].column() > 0) if roomy else served


def wakes(scene: Scene, need: Need) -> list[Hashable]:
    stocks = scene.storage.free_volumes, scene.storage.capacities
    plugins = ((migration.MIGRATED_PLUGINS, migrated[0]) for _, migrated in need.bound if migrated)
    return [*plugins, *((stock, want.class_name) for want in need.wants for stock in stocks)]


def _matches(scene: Scene, wants: tuple[Want, ...], class_name: str) -> Iterator[Mask]:
    """For each open want of the class, the nodes with a volume for it once the earlier ones took their smallest."""
    rivals = rivals_of(wants, class_name)
    graded = scene.storage.free_volumes.ask(class_name, rivals if len(rivals.demands) > 1 else AnyOf(*rivals.demands))
    left = {grade: graded[grade].column() for grade in sorted(graded)}
    for turn in range(len(rivals.demands)):
        served = np.zeros_like(scene.table.present)
        for grade, count in left.items():
            if turn in grade[1:]:
                takes = (count > 0) & ~served
                left[grade] = count - takes
                served |= takes
        yield served

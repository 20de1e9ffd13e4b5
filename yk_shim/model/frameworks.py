"""What a framework says about its pods. The engine's side of this seam is `engine/frameworks.py`."""

from collections.abc import Hashable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Member:
    """A pod of one of the framework's clusters. `app_id` and `group` are for a pod that states none."""

    framework: str
    cluster: Hashable
    app_id: str
    group: str
    # Whether the cluster's other pods are lost with it.
    driver: bool


@dataclass(frozen=True, slots=True)
class NoGang:
    """Why a cluster gets none. `may_be_late` when what is missing could be on its way through another watch."""

    why: str
    may_be_late: bool = False

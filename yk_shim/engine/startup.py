"""The pods that exist at the start. They are counted in a set order, and in slices, before anything is placed."""

from collections.abc import Iterator

from yk_shim.model.gangs import is_placeholder
from yk_shim.model.objects import Pod


class EarlyPods:
    def __init__(self) -> None:
        self._pods: dict[str, Pod] = {}
        self._order: Iterator[str] | None = None

    def __bool__(self) -> bool:
        return bool(self._pods)

    def put(self, pod: Pod) -> None:
        """Also a newer version of one that has been taken, which is then taken again."""
        self._pods[pod.metadata.uid] = pod

    def discard(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def take(self, count: int) -> list[Pod]:
        taken: list[Pod] = []
        while self._pods and len(taken) < count:
            uid = next(self._order, None) if self._order else None
            if uid is None:
                self._order = iter(sorted(self._pods, key=lambda uid: _precedence(self._pods[uid])))
            elif uid in self._pods:
                taken.append(self._pods.pop(uid))
        return taken


def _precedence(pod: Pod) -> tuple[bool, bool, str]:
    """An application takes its queue from its oldest pod, and is never refused if one of them runs.

    Placeholders come last, to find their gangs.
    """
    return is_placeholder(pod.metadata.annotations), not pod.spec.node_name, pod.metadata.creation_timestamp or ""

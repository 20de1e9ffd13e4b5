"""The sandbox as its users see it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from yk_shim.kube.blocking import BlockingClient
from yk_shim.sandbox.control_plane import ControlPlane
from yk_shim.sandbox.kubelet import Kubelet
from yk_shim.sandbox.release import Release
from yk_shim.sandbox.workspace import Workspace


@dataclass(frozen=True)
class Sandbox:
    workspace: Workspace
    control_plane: ControlPlane
    kubelet: Kubelet
    release: Release

    @property
    def api(self) -> BlockingClient:
        return self.control_plane.api


@contextmanager
def open_sandbox() -> Iterator[Sandbox]:
    """An empty cluster: no nodes, the kubelet not started, the chart not installed."""
    with ExitStack() as stack:
        workspace = Workspace(stack)
        control_plane = ControlPlane(workspace)
        stack.callback(control_plane.api.close)
        kubelet = Kubelet(control_plane.api)
        stack.callback(kubelet.stop)
        yield Sandbox(workspace, control_plane, kubelet, Release(workspace, control_plane))

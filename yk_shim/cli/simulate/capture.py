"""Taking a snapshot of a cluster, with nothing but list calls."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import msgspec

from yk_shim.cli.check.live import find_config_maps
from yk_shim.config.errors import ConfigError
from yk_shim.config.settings import DECLARATIONS, read_settings
from yk_shim.config.sources import merge_entries
from yk_shim.kube.blocking import BlockingClient
from yk_shim.kube.contexts import Context
from yk_shim.kube.errors import ApiError, ClusterError
from yk_shim.model.objects import KubeObject, Namespace, Pod
from yk_shim.sim.faults import InputError
from yk_shim.sim.kinds import BY_STRUCT, KINDS, Kind
from yk_shim.sim.redaction import redact, redact_entries
from yk_shim.sim.snapshot import Snapshot

_NOT_ENDED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


def capture(context: Context, own_namespace: str | None) -> Snapshot:
    """Raises InputError. A snapshot with a part missing would mislead, so there is none."""
    try:
        api = BlockingClient(context.credentials())
        try:
            return _capture(api, own_namespace)
        finally:
            api.close()
    except ClusterError as error:
        forbidden = isinstance(error, ApiError) and error.status == 403
        raise InputError(
            f"{error}{'; examples/snapshot-role.yaml has the rights that it needs' * forbidden}"
        ) from error
    except ConfigError as error:
        message = str(error).replace(" --namespace", " --scheduler-namespace")
        raise InputError(f"cannot read the cluster's settings: {message}") from error


def _capture(api: BlockingClient, own_namespace: str | None) -> Snapshot:
    objects = _list(api, BY_STRUCT[Namespace])
    home, found = find_config_maps(api, own_namespace, {each.metadata.name for each in objects})
    names = (each.metadata.name for each in found)
    config_maps = {
        name: redact_entries(merge_entries({name: each}, {})) for name, each in zip(names, found, strict=True)
    }
    flink = _has_flink_on(config_maps)
    objects += (each for kind in KINDS if kind.struct is not Namespace for each in _list(api, kind, flink))
    return Snapshot(_server_time(api).strftime("%Y-%m-%dT%H:%M:%SZ"), home, config_maps, objects)


def _has_flink_on(config_maps: dict[str, dict[str, str]]) -> bool:
    key = DECLARATIONS["flink_enabled"].key
    stated = [entries[key] for entries in config_maps.values() if key in entries]
    return bool(stated) and read_settings({key: stated[-1]}).flink_enabled


def _list(api: BlockingClient, kind: Kind, flink: bool = False) -> list[KubeObject]:
    """With Flink off, a role need not cover its resources."""
    listed = api.list_all(kind.path, **(_NOT_ENDED if kind.struct is Pod else {}))
    try:
        return [redact(msgspec.convert(each, kind.struct)) for each in listed]
    except ApiError as error:
        if kind.optional and (error.status == 404 or (error.status == 403 and not flink)):
            return []
        raise
    except msgspec.ValidationError as error:
        raise InputError(f"cannot read one of the {kind.plural}: {error}") from error


def _server_time(api: BlockingClient) -> datetime:
    """Delays count from the pods' timestamps, which are by the API server's clock and not by this machine's."""
    try:
        return parsedate_to_datetime(api.send("GET", "/api").headers.get("Date", "")).astimezone(UTC)
    except ValueError:
        return datetime.now(UTC)

"""Keeping the Secret, the published CA bundles and this replica's certificate in step.

Every replica does the same, with no leader: each write names the version that it read, and the loser reads again.
Watches only say when to look, so a stale one can never undo another replica's work.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from admission.errors import StartError
from admission.tls.authorities import SETTLING, Authority, choose_signer, in_overlap, renew, wanted_bundle
from admission.tls.key_pair import KeyPair
from yk_shim.kube.backoff import retry_delay
from yk_shim.kube.client import STRATEGIC_MERGE, ApiClient
from yk_shim.kube.errors import ApiError, ClusterError, is_transient
from yk_shim.kube.watch import Watch
from yk_shim.model.objects import KubeObject, Trimmed

log = logging.getLogger(__name__)
T = TypeVar("T", bound=KubeObject)

SECRET = "admission-controller-secrets"
SERVICE = "yunikorn-admission-controller-service"
_REGISTRATION = "/apis/admissionregistration.k8s.io/v1"
CONFIGURATIONS = (
    f"{_REGISTRATION}/mutatingwebhookconfigurations/yunikorn-admission-controller-mutations",
    f"{_REGISTRATION}/validatingwebhookconfigurations/yunikorn-admission-controller-validations",
)
_LOOK_SECONDS = 3600.0
_LOOK_SECONDS_IN_OVERLAP = 5.0
# Keeps the load low if something else insists on another bundle.
_PAUSE_SECONDS = 0.2


class _Secret(KubeObject, frozen=True):
    data: dict[str, bytes] = msgspec.field(default_factory=dict)


class _Service(Trimmed, frozen=True):
    name: str = ""
    namespace: str = ""


class _ClientConfig(Trimmed, frozen=True):
    service: _Service = _Service()
    ca_bundle: bytes = b""


class _Webhook(Trimmed, frozen=True):
    name: str
    client_config: _ClientConfig


class _Configuration(KubeObject, frozen=True):
    webhooks: tuple[_Webhook, ...] = ()


class CertificateKeeper:
    """Calls `serve_with` with the first certificate, and with each later one once the API server trusts it."""

    def __init__(
        self,
        client: ApiClient,
        namespace: str,
        serve_with: Callable[[KeyPair], None],
        timeout_seconds: Callable[[], int],
    ) -> None:
        self._client = client
        self._service = _Service(SERVICE, namespace)
        self._secret_path = f"/api/v1/namespaces/{namespace}/secrets/{SECRET}"
        self._serve_with = serve_with
        self._timeout_seconds = timeout_seconds
        self._changed = asyncio.Event()
        self._signer: Authority | None = None
        self._published_at = datetime.min.replace(tzinfo=UTC)
        self._missing: set[str] = set()

    async def run(self) -> None:
        """Until cancelled. Raises only before the first certificate: afterwards the one in use keeps working."""
        async with asyncio.TaskGroup() as tasks:
            for path in (self._secret_path, *CONFIGURATIONS):
                tasks.create_task(self._watch(path).run())
            while True:
                self._changed.clear()
                seconds = await self._reconcile_until_done()
                await asyncio.sleep(_PAUSE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), seconds)

    def _watch(self, path: str) -> Watch[KubeObject]:
        collection, _, name = path.rpartition("/")
        return Watch(
            self._client,
            collection,
            KubeObject,
            on_seen=lambda _: self._changed.set(),
            on_gone=lambda _: self._changed.set(),
            timeout_seconds=self._timeout_seconds,
            field_selector=f"metadata.name={name}",
        )

    async def _reconcile_until_done(self) -> float:
        failures = 0
        while True:
            try:
                return await self._reconcile()
            except ClusterError as error:
                failures += 1
                lost_race = isinstance(error, ApiError) and error.status == 409
                if self._signer is None and not lost_race and not is_transient(error):
                    raise StartError(f"cannot set up the certificates: {error}") from error
                if not lost_race:
                    log.warning("cannot update the certificates: %s; trying again", error)
                await asyncio.sleep(retry_delay(failures, error, first=0.1, longest=30.0))

    async def _reconcile(self) -> float:
        """Returns the seconds until the next look, should nothing change."""
        # The Secret is read last, so it is never older than a bundle that another replica made from it.
        configurations = {path: await self._get(path, _Configuration) for path in CONFIGURATIONS}
        secret = await self._get(self._secret_path, _Secret)
        if secret is None:
            if self._signer is None:
                raise StartError(
                    f"there is no Secret {SECRET} in namespace {self._service.namespace}; "
                    "install the Helm chart there, or give --tls-cert and --tls-key"
                )
            return _LOOK_SECONDS
        now = datetime.now(UTC)
        authorities, entries = await asyncio.to_thread(renew, secret.data, now)
        if entries:
            await self._patch(self._secret_path, secret, data=entries)
            log.info("wrote %s to Secret %s", ", ".join(entries), SECRET)
        bundles = []
        for path, configuration in configurations.items():
            if configuration is not None:
                bundles += await self._publish(path, configuration, authorities, now)
        signer = choose_signer(authorities, now)
        if self._is_time_for(signer, bundles, now):
            self._serve_with(signer.issue(f"{SERVICE}.{self._service.namespace}.svc", now))
            self._signer = signer
        settled = self._signer is not None and self._signer.pem == signer.pem and not in_overlap(authorities, now)
        return _LOOK_SECONDS if settled else _LOOK_SECONDS_IN_OVERLAP

    def _is_time_for(self, signer: Authority, bundles: Sequence[bytes], now: datetime) -> bool:
        if self._signer is None or any(self._signer.pem not in bundle for bundle in bundles):
            return True
        return signer.pem != self._signer.pem and min(signer.age(now), now - self._published_at) >= SETTLING

    async def _publish(
        self, path: str, configuration: _Configuration, authorities: Sequence[Authority], now: datetime
    ) -> list[bytes]:
        """Returns the bundle of each webhook that calls our Service. Any other is not ours to change."""
        ours = [webhook for webhook in configuration.webhooks if webhook.client_config.service == self._service]
        bundles = [wanted_bundle(authorities, webhook.client_config.ca_bundle, now) for webhook in ours]
        changes = [
            {"name": webhook.name, "clientConfig": {"caBundle": bundle}}
            for webhook, bundle in zip(ours, bundles, strict=True)
            if bundle != webhook.client_config.ca_bundle
        ]
        if changes:
            await self._patch(path, configuration, webhooks=changes)
            self._published_at = now
            log.info("wrote the CA bundle to %s", configuration.metadata.name)
        return bundles

    async def _get(self, path: str, kind: type[T]) -> T | None:
        try:
            found = msgspec.json.decode(await self._client.request("GET", path), type=kind)
        except msgspec.DecodeError as error:
            raise ClusterError(f"the reply for {path} cannot be read: {error}") from error
        except ApiError as error:
            if error.status != 404:
                raise
            if path not in self._missing:
                log.warning("%s; `helm upgrade` creates it", error.message)
            self._missing.add(path)
            return None
        self._missing.discard(path)
        return found

    async def _patch(self, path: str, read: KubeObject, **fields: object) -> None:
        body = {"metadata": {"resourceVersion": read.metadata.resource_version}, **fields}
        await self._client.request("PATCH", path, body, content_type=STRATEGIC_MERGE)

"""Where the API server is and how to prove who we are. The `kubernetes` package reads and renews them."""

import os
import ssl
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from yk_shim.kube.errors import ClusterError
from yk_shim.model.text import printable

_RENEW_SECONDS = 60.0
_RENEW_AFTER_REFUSAL_SECONDS = 1.0


class Credentials:
    """From the given kubeconfig, else the pod's service account, else $KUBECONFIG, else ~/.kube/config."""

    def __init__(self, kubeconfig: Path | None, context: str | None = None) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        loaded = self._load()
        self.server: str = loaded.host.rstrip("/")
        self.server_name: str | None = loaded.tls_server_name
        self.proxy: str | None = loaded.proxy if loaded.proxy and not bypasses_proxy(self.server) else None
        self.ssl_context = _ssl_context(loaded)
        self.headers: dict[str, str] = {}
        self._loaded_at = self._renew_at = 0.0
        self._adopt(loaded)

    def claim_renewal(self) -> bool:
        """True for one caller each time that `renew` is due; the others go on with the current token."""
        now = time.monotonic()
        if now < self._renew_at:
            return False
        self._loaded_at, self._renew_at = now, now + _RENEW_SECONDS
        return True

    def refused(self) -> None:
        """After a 401: the token may have been replaced since we read it."""
        self._renew_at = min(self._renew_at, self._loaded_at + _RENEW_AFTER_REFUSAL_SECONDS)

    def renew(self) -> None:
        """Blocks, as it may run a credential plugin. Loads afresh, since the library reads a token file once."""
        self._adopt(self._load())

    def _adopt(self, loaded: Any) -> None:
        token = loaded.auth_settings().get("BearerToken", {}).get("value")
        if token and not (token.isascii() and token.strip().isprintable()):  # The HTTP library's error would show it.
            raise ClusterError(f"the token for {self.server} cannot be sent: it has a line break or is not ASCII")
        self.headers = {"User-Agent": "yk-shim"} | ({"Authorization": token.strip()} if token else {})
        self._loaded_at = time.monotonic()
        self._renew_at = self._loaded_at + _RENEW_SECONDS

    def _load(self) -> Any:
        # Importing it takes half a second, which commands that need no cluster should not pay.
        from kubernetes.client.configuration import Configuration
        from kubernetes.config.incluster_config import load_incluster_config
        from kubernetes.config.kube_config import load_kube_config

        in_cluster = self._kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ
        paths = str(self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
        if not in_cluster and not any(Path(path).expanduser().exists() for path in paths.split(os.pathsep)):
            raise ClusterError(f"there is no kubeconfig at {paths}; name one with --kubeconfig")
        loaded = Configuration(host="")  # Else it is localhost.
        source = "the pod's service account" if in_cluster else f"the kubeconfig {paths}"
        try:
            if in_cluster:
                load_incluster_config(loaded)  # type: ignore[no-untyped-call]
            else:
                load_kube_config(paths, self._context, client_configuration=loaded, persist_config=False)  # type: ignore[no-untyped-call]
        except Exception as error:  # The loader lets YAML, key, type and I/O errors through as they come.
            raise ClusterError(f"cannot use {source}: {printable(' '.join(str(error).split()))}") from error
        if not loaded.host:
            raise ClusterError(f"cannot use {source}: its cluster names no server")
        return loaded


def bypasses_proxy(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:  # The request will say what is wrong with it.
        return True
    return host in ("localhost", "::1") or host.startswith("127.") or bool(proxy_bypass(host))


def _ssl_context(loaded: Any) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
        # Python 3.13 turns this on, and the CAs of many clusters lack the extensions that it demands.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not loaded.verify_ssl:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if loaded.cert_file:
            context.load_cert_chain(loaded.cert_file, loaded.key_file)
    except OSError as error:
        raise ClusterError(f"cannot use the certificates for {loaded.host}: {error}") from error
    return context

"""The cluster and namespace that kubectl would use. Every command chooses here, once, and keeps to its choice.

The `kubernetes` package chooses otherwise: of several files, the last names its context, and an empty one is an error.
"""

import atexit
import logging
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from yk_shim.kube.credentials import Credentials
from yk_shim.kube.errors import ClusterError
from yk_shim.model.text import did_you_mean, quoted

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
# A thousand clusters, each with its certificates.
_MOST_BYTES = 8 * 2**20


class _Details(msgspec.Struct):
    namespace: str | None = None


class _Entry(msgspec.Struct):
    name: str
    context: _Details | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    contexts: list[_Entry] | None = None


@dataclass(frozen=True)
class Context:
    """With no `files`, it is the pod's service account."""

    files: tuple[Path, ...]
    name: str | None
    namespace: str

    def credentials(self) -> Credentials:
        """Blocks for as long as a credential plugin takes, which may be asking the user to log in."""
        # When a plugin fails, the library only logs that, and goes on as nobody.
        complaints = _Complaints(logging.ERROR)
        logging.root.addHandler(complaints)
        try:
            joined = Path(os.pathsep.join(map(str, self.files))) if self.files else None
            credentials = Credentials(joined, self.name)
        finally:
            logging.root.removeHandler(complaints)
        if complaints.last:
            raise ClusterError(f"the credential plugin of the context {self.name} failed: {complaints.last}")
        return credentials


class _Complaints(logging.Handler):
    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.last = " ".join(record.getMessage().split())


def own_credentials(kubeconfig: Path | None) -> Credentials:
    """For the scheduler and the webhook, which in a pod use its service account whatever files the image has."""
    if kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ:
        return Credentials(None)
    return require_context(kubeconfig).credentials()


def require_context(kubeconfig: Path | None, name: str | None = None) -> Context:
    if context := find_context(kubeconfig, name):
        return context
    raise ClusterError(f"there is no kubeconfig at {_listed()}; name one with --kubeconfig")


def find_context(kubeconfig: Path | None, name: str | None) -> Context | None:
    """From the given file, else $KUBECONFIG, else ~/.kube/config, else the pod. None if there is none of these."""
    paths = [kubeconfig] if kubeconfig else [Path(path) for path in _listed().split(os.pathsep) if path]
    files = dict(filter(None, map(_read, paths)))
    if not files:
        if kubeconfig or name:
            raise ClusterError(f"there is no kubeconfig at {kubeconfig or _listed()}, or it is empty")
        return _own_pod()
    where = f"the kubeconfig {os.pathsep.join(map(str, files))}"
    name = name or next((file.current_context for file in files.values() if file.current_context), None)
    if not name:
        raise ClusterError(f"{where} has no current context; name one with --context, or kubectl config use-context")
    entries = [entry for file in files.values() for entry in file.contexts or ()]
    for entry in entries:
        if entry.name == name:
            return Context(tuple(files), name, (entry.context and entry.context.namespace) or "default")
    raise ClusterError(f"{where} has no context {quoted(name)}{did_you_mean(name, (each.name for each in entries))}")


def _listed() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


def _read(path: Path) -> tuple[Path, _File] | None:
    """With a path from which the `kubernetes` package can read it again."""
    try:
        with path.expanduser().open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES // 2**20} MiB")
        yaml = YAML(typ="safe", pure=True)
        yaml.allow_duplicate_keys = True
        file = msgspec.convert(yaml.load(content), _File | None)
        return None if file is None else (path if path.expanduser().is_file() else _private_copy(content), file)
    except FileNotFoundError:
        return None
    except OSError as error:
        cause = error.strerror
    except YAMLError as error:
        # The error's own text quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        cause = f"it is not valid YAML at line {mark.line + 1}" if mark else "it is not text"
    except RecursionError:
        cause = "it is nested too deeply"
    except (ValueError, TypeError, RuntimeError) as error:
        cause = str(error)
    raise ClusterError(f"cannot use the kubeconfig {path}: {cause}")


def _private_copy(content: bytes) -> Path:
    """A pipe, as in `--kubeconfig <(vault read ...)`, can be read only once."""
    descriptor, name = tempfile.mkstemp(prefix="kubeconfig-")
    with os.fdopen(descriptor, "wb", closefd=False) as copy:
        copy.write(content)
    # With no name, the credentials go with the process however it ends.
    if (nameless := Path(f"/proc/self/fd/{descriptor}")).exists():
        Path(name).unlink()
        return nameless
    atexit.register(Path(name).unlink, missing_ok=True)
    return Path(name)


def _own_pod() -> Context | None:
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        return None
    try:
        return Context((), None, _POD_NAMESPACE.read_text().strip())
    except OSError:  # The pod has no service account mounted.
        return None

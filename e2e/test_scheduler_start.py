"""Ways to start the scheduler wrongly. Each ends with one line that says what to change."""

import json
import socket
import subprocess
import sys

import pytest

from yk_shim.sandbox.process import isolated_environment


def last_words(*flags):
    command = [sys.executable, "-m", "yk_shim.cli", "scheduler", "--listen=127.0.0.1:0", *flags]
    ended = subprocess.run(command, env=isolated_environment(), capture_output=True, text=True, timeout=60)
    assert ended.returncode in (1, 2)
    assert "Traceback" not in ended.stdout + ended.stderr
    return ended.stderr


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--listen=9080", "write HOST:PORT"),
        ("--set=metadataPolicy.version=1.5", "use 1.6 to warn"),
        ("--namespace=Team/A", "lower-case letters"),
        ("--kubconfig=x", "--kubeconfig"),
        ("--kubeconfig=/nowhere/config", "there is no kubeconfig at /nowhere/config"),
        (f"--kubeconfig={__file__}", "cannot use the kubeconfig"),
    ],
)
def test_a_wrong_flag(flag, advice):
    assert advice in last_words(flag)


def test_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another address with --listen" in last_words(f"--listen=127.0.0.1:{taken.getsockname()[1]}")


def test_an_unreachable_cluster(sandbox, tmp_path):
    config = json.loads(sandbox.control_plane.kubeconfig.read_text())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "config").write_text(json.dumps(config))
        assert f"cannot reach the API server at {server}" in last_words(f"--kubeconfig={tmp_path / 'config'}")


def test_an_account_without_rights(sandbox, namespace):
    sandbox.api.create(f"/api/v1/namespaces/{namespace.name}/serviceaccounts", {"metadata": {"name": "powerless"}})
    kubeconfig = sandbox.control_plane.kubeconfig_for(namespace.name, "powerless")
    assert "grant the roles of the Helm chart" in last_words(f"--kubeconfig={kubeconfig}")

"""The webhook process, with the chart's service account, behind the real API server."""

import base64
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from admission.tls.authorities import renew
from admission.tls.keeper import CONFIGURATIONS, SECRET, SERVICE
from e2e.builders import deployment
from yk_shim.kube.errors import ApiError
from yk_shim.model.keys import APP_ID, METADATA_POLICY, QUEUE
from yk_shim.sandbox.objects import pod
from yk_shim.sandbox.probes import answers, metric
from yk_shim.sandbox.process import isolated_environment
from yk_shim.sandbox.release import NAMESPACE
from yk_shim.sandbox.waiting import wait_until

BAD = pod("bad", labels={QUEUE: "root.a", "queue": "root.b"})
SECRET_PATH = f"/api/v1/namespaces/{NAMESPACE}/secrets/{SECRET}"
CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
COMMAND = [sys.executable, "-m", "yk_shim.cli", "webhook"]


def verdict(namespace, manifest=BAD):
    try:
        return "warn" if namespace.submit(manifest, dry_run=True) else "ok"
    except ApiError as error:
        if "denied the request" not in error.message:
            raise
        return "reject"


def wait_for_verdict(namespace, wanted):
    wait_until(lambda: verdict(namespace) == wanted, f"the verdict {wanted}")


def bundles(api):
    return [
        base64.b64decode(api.get(path)["webhooks"][0]["clientConfig"].get("caBundle", "")) for path in CONFIGURATIONS
    ]


def stored_cas(api):
    data = api.get(SECRET_PATH).get("data", {})
    return [base64.b64decode(data.get(key, "")) for key in ("cacert1.pem", "cacert2.pem")]


def is_published(api):
    return all(ca and ca in bundle for ca in stored_cas(api) for bundle in bundles(api))


def replica(sandbox, name, *flags):
    """A further webhook with the chart's account, on a port of its own."""
    address = f"{sandbox.workspace.address}:{sandbox.workspace.free_port()}"
    kubeconfig = sandbox.control_plane.kubeconfig_for(NAMESPACE, "yunikorn-admission-controller")
    command = [*COMMAND, f"--kubeconfig={kubeconfig}", f"--namespace={NAMESPACE}", f"--listen={address}", *flags]
    return sandbox.workspace.process(name, command, ready=lambda: answers(f"https://{address}/health"))


def failure(*flags):
    result = subprocess.run([*COMMAND, *flags], capture_output=True, text=True, timeout=60, env=isolated_environment())
    assert result.returncode != 0
    assert "Traceback" not in result.stdout
    [line] = result.stderr.splitlines()
    return line


@pytest.fixture
def release(sandbox, namespace):
    """The chart with its default values. Only the webhook is started, and the API server is calling it."""
    release = sandbox.release
    if release.applied != ((), {}):
        release.kill()
        release.apply()
    release.webhook.start()
    wait_for_verdict(namespace, "reject")
    return release


def test_a_pod_is_taken_over_and_gets_a_valid_id_in_any_namespace(release, api):
    name = "n" * 53
    api.create("/api/v1/namespaces", {"metadata": {"name": name}})
    manifest = pod("plain", labels={QUEUE: "root.a"}, schedulerName="default-scheduler")
    stored = api.send("POST", f"/api/v1/namespaces/{name}/pods", manifest, params={"dryRun": "All"}).json()
    labels = stored["metadata"]["labels"]
    assert stored["spec"]["schedulerName"] == "yunikorn"
    assert labels["queue"] == "root.a"
    assert labels["applicationId"] == labels[APP_ID] != ""


def test_workloads_and_updates_are_judged(release, namespace):
    template = {"metadata": BAD["metadata"], "spec": BAD["spec"] | {"restartPolicy": "Never"}}
    spec = {"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}
    cron_job = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "bad"}, "spec": spec}
    assert verdict(namespace, deployment(BAD)) == verdict(namespace, cron_job) == "reject"
    namespace.create(pod("waiting", labels={QUEUE: "root.a"}, nodeSelector={"no": "node"}))
    with pytest.raises(ApiError, match="inconsistent queue"):
        namespace.patch_pod("waiting", {"metadata": {"annotations": {QUEUE: "root.b"}}})
    assert (
        metric(release.webhook_url, "yk_shim_admission_verdicts_total", namespace=namespace.name, conflict="queue") == 1
    )


def test_the_mode_follows_the_config_map_and_the_namespace(release, api, namespace):
    api.create(CONFIG_MAPS, {"metadata": {"name": "yunikorn-configs"}, "data": {"metadataPolicy.version": "1.6"}})
    try:
        wait_for_verdict(namespace, "warn")
        api.patch(f"{CONFIG_MAPS}/yunikorn-configs", {"data": {"metadataPolicy.version": "soon"}})
        wait_until(lambda: metric(release.webhook_url, "yk_shim_admission_config_valid") == 0, "the bad setting")
        assert verdict(namespace) == "warn"
    finally:
        api.delete(f"{CONFIG_MAPS}/yunikorn-configs")
    wait_for_verdict(namespace, "reject")
    api.patch(f"/api/v1/namespaces/{namespace.name}", {"metadata": {"annotations": {METADATA_POLICY: "warn"}}})
    wait_for_verdict(namespace, "warn")


def test_an_edited_bundle_is_repaired_and_an_upgrade_keeps_the_certificates(release, api, namespace):
    before = stored_cas(api)
    edit = [{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": "anVuaw=="}]
    api.send("PATCH", CONFIGURATIONS[1], edit, content_type="application/json-patch+json")
    wait_until(lambda: is_published(api), "the bundle to be repaired")
    generations = [api.get(path)["metadata"]["generation"] for path in CONFIGURATIONS]
    release.apply()
    assert stored_cas(api) == before
    assert [api.get(path)["metadata"]["generation"] for path in CONFIGURATIONS] == generations
    wait_for_verdict(namespace, "reject")


def test_no_call_fails_while_both_cas_are_replaced(release, api, namespace):
    def certificates_served():
        # A failed call would be ignored, and so would admit the pod.
        assert verdict(namespace) == "reject"
        return release.webhook.log().count("serving with a certificate")

    before, served = stored_cas(api), certificates_served()
    api.patch(SECRET_PATH, {"data": None})
    wait_until(lambda: certificates_served() > served, "a new serving certificate")
    assert [verdict(namespace) for _ in range(20)] == ["reject"] * 20
    assert is_published(api)
    assert not set(before) & set(stored_cas(api))


def test_replicas_that_start_together_agree_and_stop_cleanly(release, sandbox, api):
    assert release.webhook.stop() == 0
    api.patch(SECRET_PATH, {"data": None})
    replicas = [release.webhook, replica(sandbox, "second-webhook")]
    for process in replicas:
        process.launch()
    for process in replicas:
        process.start()
    assert is_published(api)
    assert sum(process.log().count(f"to Secret {SECRET}") for process in replicas) == 1
    assert replicas[1].stop() == 0
    assert "Traceback" not in replicas[1].log()


def test_given_files_are_served_without_a_secret(release, sandbox, tmp_path):
    now = datetime.now(UTC)
    key_pair = renew({}, now)[0][0].issue(SERVICE, now)
    (tmp_path / "tls.pem").write_bytes(key_pair.certificate + key_pair.key)
    files = f"--tls-cert={tmp_path}/tls.pem", f"--tls-key={tmp_path}/tls.pem"
    elsewhere = f"--kubeconfig={sandbox.control_plane.kubeconfig}", "--namespace=default"
    assert "there is no Secret" in failure(*elsewhere, "--listen=127.0.0.1:0")
    process = replica(sandbox, "second-webhook", *elsewhere, *files)
    process.start()
    assert f"valid until {key_pair.expires.date()}" in process.log()
    assert process.stop() == 0


def test_a_start_that_cannot_work_ends_with_one_line(release, sandbox, tmp_path):
    kubeconfig = sandbox.control_plane.kubeconfig
    busy = release.webhook_url.removeprefix("https://")
    assert "Address already in use" in failure(f"--kubeconfig={kubeconfig}", f"--listen={busy}")
    assert "give both --tls-cert and --tls-key" in failure(f"--kubeconfig={kubeconfig}", "--tls-cert=x")
    nowhere = json.loads(kubeconfig.read_text())
    nowhere["clusters"][0]["cluster"]["server"] = f"https://{sandbox.workspace.address}:{sandbox.workspace.free_port()}"
    (tmp_path / "kubeconfig").write_text(json.dumps(nowhere))
    assert "cannot reach the API server" in failure(f"--kubeconfig={tmp_path}/kubeconfig", "--listen=127.0.0.1:0")

"""The chart as real Helm renders it, and its rights as the real API server reads them."""

import subprocess

import pytest
from ruamel.yaml import YAML

from yk_shim import __version__
from yk_shim.config.settings import Settings, idle_entries, read_settings
from yk_shim.sandbox.binaries import find_program
from yk_shim.sandbox.helm import CHART
from yk_shim.sandbox.process import isolated_environment
from yk_shim.sandbox.release import NAMESPACE

WEBHOOK = "yunikorn-admission-controller"


@pytest.fixture
def helm(tmp_path):
    def helm(*arguments, values=""):
        command = [find_program("helm"), *arguments, CHART, "--values=-", f"--kubeconfig={tmp_path}/none"]
        return subprocess.run(command, input=values, capture_output=True, text=True, env=isolated_environment())

    return helm


@pytest.fixture
def render(helm):
    def render(*flags, values=""):
        result = helm("template", *flags, values=values)
        assert result.returncode == 0, result.stderr
        documents = filter(None, YAML(typ="safe").load_all(result.stdout))
        return {(document["kind"], document["metadata"]["name"]): document for document in documents}

    return render


def test_it_lints_renders_the_same_each_time_and_has_the_programs_defaults(helm, render):
    assert helm("lint", "--strict").returncode == 0
    objects = render()
    assert objects == render()
    entries = objects["ConfigMap", "yunikorn-defaults"]["data"]
    assert (read_settings(entries), idle_entries(entries, Settings())) == (Settings(), [])
    [container] = objects["Deployment", WEBHOOK]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"yk-shim:{__version__}"


@pytest.mark.parametrize(
    ("flags", "values", "mode"),
    [
        (["--set=metadataPolicy.version=1.6"], "", "warn"),
        (["--set=metadataPolicy.version=2"], "", "reject"),
        (["--set=metadataPolicy.mode=warn"], "", "warn"),
        ([], "metadataPolicy: {version: 1.6}", "warn"),
        ([], "metadataPolicy: {version: '1.10'}", "reject"),
    ],
)
def test_the_policy_changes_only_the_config_map(render, flags, values, mode):
    objects, defaults = render(*flags, values=values), render()
    assert [key for key in objects if objects[key] != defaults[key]] == [("ConfigMap", "yunikorn-defaults")]
    assert read_settings(objects["ConfigMap", "yunikorn-defaults"]["data"]).metadata_policy.mode == mode


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("metadataPolicy: {version: 1.10}", 'write "1.10" with quotes'),
        ("metadataPolicy: {version: latest}", "write a version"),
        ("metadataPolicy: {mode: wran}", "'warn', 'reject'"),
        ("metadataPolicy: {verison: 1.6}", "verison"),
        ("yunikornDefaults: {metadataPolicy.mode: warn}", "set the value metadataPolicy.mode instead"),
        ("yunikornDefaults: {log: {level: DEBUG}}", "escape the dots"),
    ],
)
def test_a_bad_value_is_refused(helm, values, message):
    result = helm("template", values=values)
    assert result.returncode != 0
    assert message in result.stderr


def test_defaults_become_text(render):
    objects = render(values='yunikornDefaults: {kubernetes.qps: 1000000, a: false, b: "", queues.yaml: "x: <y>\\n"}')
    wanted = {"kubernetes.qps": "1000000", "a": "false", "b": "", "queues.yaml": "x: <y>\n"}
    assert wanted.items() <= objects["ConfigMap", "yunikorn-defaults"]["data"].items()


def test_the_webhook_can_be_left_out(render):
    assert set(render("--set=embedAdmissionController=false")) == {key for key in render() if "admission" not in key[1]}


def test_pods_take_their_values_and_meet_the_restricted_level(render, api, namespace):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.patch(f"/api/v1/namespaces/{namespace.name}", {"metadata": {"labels": labels}})
    values = "{nodeSelector: {pool: a}, tolerations: [{operator: Exists}], podLabels: {app: other, team: b}}"
    objects = render("--set=imagePullSecrets={pull}", values=f"admissionController: {values}")
    for name in ("yunikorn-scheduler", WEBHOOK):
        template = objects["Deployment", name]["spec"]["template"]
        template["metadata"]["name"] = name
        params = {"dryRun": "All", "fieldValidation": "Strict"}
        stored = api.send("POST", namespace.pods_path, template, params=params).json()
        assert stored["spec"]["imagePullSecrets"] == [{"name": "pull"}]
    assert stored["spec"]["nodeSelector"] == {"pool": "a"}
    assert {"app": "yunikorn", "team": "b"}.items() <= stored["metadata"]["labels"].items()


def test_the_accounts_have_no_rights_beyond_their_work(sandbox, api):
    def may(account, verb, resource, name="", group=""):
        attributes = {"namespace": NAMESPACE, "verb": verb, "resource": resource, "name": name, "group": group}
        spec = {"user": f"system:serviceaccount:{NAMESPACE}:{account}", "resourceAttributes": attributes}
        return api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"]["allowed"]

    if sandbox.release.applied != ((), {}):
        sandbox.release.kill()
        sandbox.release.apply()
    for account in ("yunikorn-admin", WEBHOOK):
        assert may(account, "list", "configmaps", "yunikorn-configs")
        assert not may(account, "list", "configmaps")
        assert not may(account, "list", "secrets")
        assert not may(account, "create", "pods")
        assert not may(account, "patch", "mutatingwebhookconfigurations", "other", "admissionregistration.k8s.io")
    assert not may("yunikorn-admin", "get", "secrets", "admission-controller-secrets")
    assert not may(WEBHOOK, "list", "pods")

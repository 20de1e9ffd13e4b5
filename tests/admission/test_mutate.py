import pytest

from tests.admission.builders import Webhook, as_kind, pod
from yk_shim.model.keys import APP_ID, MIRROR_POD, QUEUE

FILTER = "admissionController.filtering."
ENABLE = "yunikorn.apache.org/namespace.enableYuniKorn"
GENERATE = "yunikorn.apache.org/namespace.generateAppId"
GENERATED = {APP_ID: "yunikorn-team-autogen", "applicationId": "yunikorn-team-autogen"}


@pytest.mark.parametrize(
    ("labels", "annotations", "added"),
    [
        pytest.param(None, None, GENERATED, id="no-label-map"),
        pytest.param({}, None, GENERATED, id="empty-label-map"),
        pytest.param({APP_ID: ""}, None, GENERATED, id="empty-id-is-absent"),
        pytest.param({APP_ID: "a", QUEUE: "q"}, None, {"applicationId": "a", "queue": "q"}, id="canonical-copied"),
        pytest.param({APP_ID: "a", "applicationId": "b", QUEUE: "q", "queue": "r"}, None, {}, id="conflict-kept"),
        pytest.param({"x": "y"}, {APP_ID: "not a label", QUEUE: "q"}, {}, id="annotations-not-copied"),
        pytest.param({"applicationId": "a", "queue": "q"}, None, {}, id="legacy-not-copied"),
        pytest.param({"spark-app-selector": "spark-1"}, None, {}, id="spark-has-an-id"),
    ],
)
def test_labels(labels, annotations, added):
    mutated = Webhook().mutated(pod(labels, annotations))
    assert mutated == pod((labels or {}) | added, annotations, schedulerName="yunikorn")


def test_a_patch_has_one_operation_for_each_change():
    assert Webhook().patch(pod({"applicationId": "a", QUEUE: "q"}, schedulerName="yunikorn")) == [
        {"op": "add", "path": "/metadata/labels/queue", "value": "q"}
    ]


@pytest.mark.parametrize("rest", [{}, {"metadata": None}, {"metadata": {"labels": None}}])
def test_absent_parents_are_created(rest):
    assert Webhook().mutated({"kind": "Pod", "spec": {}, **rest})["metadata"]["labels"] == GENERATED


def test_an_empty_label_that_an_owner_may_select_on_is_kept():
    owned = pod({APP_ID: "a", "applicationId": ""})
    owned["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "r"}]
    assert Webhook().mutated(owned)["metadata"] == owned["metadata"]


def test_unique_ids():
    mutated = Webhook({FILTER + "generateUniqueAppId": "true"}).mutated(pod())
    assert mutated["metadata"]["labels"][APP_ID] == "team-uniqueautogen"


def test_an_ignored_legacy_queue_label_is_not_written():
    mutated = Webhook({"metadataPolicy.ignoreLegacyQueue": "true"}).mutated(pod({QUEUE: "q"}))
    assert "queue" not in mutated["metadata"]["labels"]


def test_an_empty_namespace_is_default():
    assert Webhook().mutated(pod(), namespace="")["metadata"]["labels"][APP_ID] == "yunikorn-default-autogen"


@pytest.mark.parametrize(
    ("manifest", "details"),
    [
        pytest.param(pod(), {"old": pod()}, id="update"),
        pytest.param(pod(), {"namespace": "kube-system"}, id="kube-system"),
        pytest.param(pod({"app": "yunikorn"}), {"namespace": "yunikorn"}, id="our-own-pod"),
        pytest.param(pod(annotations={MIRROR_POD: "x"}), {}, id="mirror-pod"),
        pytest.param(as_kind("Deployment", pod()), {}, id="workload"),
    ],
)
def test_left_alone(manifest, details):
    assert Webhook().patch(manifest, **details) == []


def test_our_own_label_is_no_way_out_in_another_namespace():
    assert Webhook().mutated(pod({"app": "yunikorn"}))["spec"]["schedulerName"] == "yunikorn"


@pytest.mark.parametrize(
    ("filters", "annotations", "processed", "labelled"),
    [
        pytest.param({"processNamespaces": "^x$, ea ,"}, {}, True, True, id="searched-anywhere"),
        pytest.param({"processNamespaces": "^[a-z,]{1,4}$"}, {}, True, True, id="comma-inside-a-pattern"),
        pytest.param({"processNamespaces": "TEAM"}, {}, False, False, id="case-matters"),
        pytest.param({"processNamespaces": "team", "bypassNamespaces": "team"}, {}, False, False, id="bypass-wins"),
        pytest.param({"labelNamespaces": "other"}, {}, True, False, id="not-labelled"),
        pytest.param({"noLabelNamespaces": "team"}, {}, True, False, id="no-label"),
        pytest.param({"bypassNamespaces": "team"}, {ENABLE: "true"}, True, True, id="annotation-enables"),
        pytest.param({}, {ENABLE: "True"}, False, False, id="only-true-enables"),
        pytest.param({}, {GENERATE: ""}, True, False, id="annotation-stops-labels"),
        pytest.param({"noLabelNamespaces": "team"}, {GENERATE: "true"}, True, True, id="annotation-labels"),
    ],
)
def test_namespace_filters(filters, annotations, processed, labelled):
    mutated = Webhook({FILTER + key: value for key, value in filters.items()}, annotations).mutated(pod())
    assert (mutated["spec"]["schedulerName"] == "yunikorn", "labels" in mutated["metadata"]) == (processed, labelled)

"""Requests to /mutate, with model-labelled expectations of what YuniKorn 1.9 does."""

import json
from pathlib import Path

import pytest

from tests.admission.builders import Webhook, template_of
from yk_shim.model.keys import USER_INFO

CASES = json.loads((Path(__file__).parent / "cases" / "admission.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case):
    webhook, expected = Webhook(case["settings"]), dict(case["expect"])
    details = {"old": case.get("oldObject"), "namespace": case["namespace"], "user": case["user"]}
    assert (webhook.denial(case["object"], **details) is None) == expected.pop("allowed")
    if not case["expect"]["allowed"]:
        return
    stored = webhook.mutated(case["object"], **details)
    assert webhook.verdict(stored, **details) == "ok"
    template = template_of(stored)
    labels, annotations = (template["metadata"].get(name, {}) for name in ("labels", "annotations"))
    found = {
        "schedulerName": template["spec"]["schedulerName"],
        "labels": {key: labels.get(key) for key in expected.get("labels", ())},
        "annotations": {key: annotations.get(key) for key in expected.get("annotations", ())},
        "userInfo": json.loads(annotations.get(USER_INFO, "null")),
    }
    assert {key: found[key] for key in expected} == expected

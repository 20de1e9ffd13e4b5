"""The webhook and the scheduler give every pod the same verdict, and both follow the documented table."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.admission import builders
from tests.engine.cluster import Cluster, document
from yk_shim.model.keys import APP_ID, BOUND_APP_ID, BOUND_QUEUE, METADATA_POLICY, QUEUE, SPARK_APP_ID

# In order of precedence.
APP_SOURCES = [("labels", APP_ID), ("annotations", APP_ID), ("labels", "applicationId"), ("labels", SPARK_APP_ID)]
QUEUE_SOURCES = [("labels", QUEUE), ("annotations", QUEUE), ("labels", "queue")]
RULES = document(rules=[{"name": "provided", "create": True}, {"name": "fixed", "value": "none", "create": True}])


class Both:
    def __init__(self, mode, ignore_legacy=False, override=None):
        entries = {"metadataPolicy.mode": mode, "metadataPolicy.ignoreLegacyQueue": str(ignore_legacy)}
        annotations = {METADATA_POLICY: override} if override else {}
        self.mode, self.ignore_legacy = override or mode, ignore_legacy
        self.webhook, self.cluster = builders.Webhook(entries, annotations), Cluster()
        self.cluster.configure(RULES, entries)
        self.cluster.namespace("team", annotations)
        self.cluster.node()

    def check(self, ids, queues):
        """Each value is that of one source, or None where the pod lacks it."""
        stated = {"labels": {}, "annotations": {}}
        for (kind, key), value in zip(APP_SOURCES + QUEUE_SOURCES, ids + queues, strict=True):
            if value is not None:
                stated[kind][key] = value
        queues = [name.lower() for name in queues[: 2 if self.ignore_legacy else 3] if name]
        verdict = self.mode if len(set(filter(None, ids[:3]))) > 1 or len(set(queues)) > 1 else "ok"
        app_id = next(filter(None, ids), "yunikorn-team-autogen")
        placement = (None, None) if verdict == "reject" else (app_id, queues[0] if queues else "root.none")

        submitted = builders.pod(stated["labels"] or None, stated["annotations"] or None)
        mutated = self.webhook.mutated(submitted)  # It applies the patch, and checks that a second pass has none.
        assert {key: value for key, value in stated["labels"].items() if value}.items() <= (
            mutated["metadata"].get("labels", {}).items()
        )
        assert self.webhook.verdict(mutated) == verdict
        assert self._schedule(mutated) == (verdict, *placement)
        if mutated != submitted:
            assert self._schedule(submitted) == (verdict, *placement), "with the webhook off"

    def _schedule(self, pod):
        cluster, metadata = self.cluster, pod["metadata"]
        cluster.pod("p", app="", labels=metadata.get("labels"), annotations=metadata.get("annotations"))
        verdict = "reject" if cluster.failed() else "warn" if cluster.notes("p", "PodInconsistentMetadata") else "ok"
        annotations = cluster["p"]["metadata"]["annotations"]
        cluster.delete("p")
        cluster.events.clear()
        cluster.wait(60)
        return verdict, annotations.get(BOUND_APP_ID), annotations.get(BOUND_QUEUE)


@pytest.mark.parametrize("mode", ["warn", "reject"])
def test_every_combination_of_sources(mode):
    both = Both(mode)
    for ids in itertools.product([None, "one", "two"], [None, "one", "two"], [None, "one", "two"], [None, "spark"]):
        for queues in itertools.product([None, "root.a", "root.b"], repeat=3):
            both.check(ids, queues)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.builds(Both, st.sampled_from(["warn", "reject"]), st.booleans(), st.sampled_from([None, "warn", "reject"])),
    st.tuples(*[st.sampled_from([None, "", "one", "ONE", "two", "three"])] * 4),
    st.tuples(*[st.sampled_from([None, "", "root.a", "ROOT.A", "root.b", "root.c"])] * 3),
)
def test_empty_values_case_and_every_setting(both, ids, queues):
    both.check(ids, queues)

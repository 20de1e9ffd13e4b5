"""The common check must be able to fail. Here the test does the harm, while the scheduler is cut off."""

from e2e.faults.invariants import CAPPED
from e2e.faults.rig import member
from yk_shim.model import keys
from yk_shim.sandbox.objects import pod_path


def test_each_kind_of_breach_is_found(rig):
    namespace = rig.namespace
    rig.add_node(cpu="6")
    rig.add_node("empty")
    watches = rig.cut_off()
    large, failed, deleted, _ = (
        namespace.create(member(name, CAPPED, cpu=cpu))
        for name, cpu in (("large", "7"), ("failed", "1"), ("deleted", "1"), ("waiting", "0"))
    )
    namespace.create(member("orphan", annotations={keys.PLACEHOLDER: "true", keys.TASK_GROUP_NAME: "all"}))
    rig.api.create(f"{pod_path(large)}/binding", {"metadata": {"name": "large"}, "target": {"name": "node-1"}})
    rig.sandbox.kubelet.finish(failed, "Failed")
    rig.api.delete(pod_path(deleted))

    assert rig.breaches_so_far() == [
        "binding large overfilled the vcore of node node-1",
        "binding large overfilled the vcore of queue root.capped",
        "failed was failed: None",
        "deleted was deleted",
    ]
    assert {breach.partition(":")[0] for breach in rig.breaches_now()} >= {
        "pods on node-1, less those that both have",
        "usage of node-1",
        "usage of root.capped",
        "usage of root",
        "waiting pods, less those that both have",
        "placeholder orphan is left over",
    }
    rig.delete(large)
    assert "waiting fits on empty, but waits: None" in rig.breaches_now()
    namespace.empty()
    watches.open()

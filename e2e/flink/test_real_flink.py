"""The scheduler's process, the real API server and a real Flink: `make flink`.

The pods are objects whose IP is Flink's. Evicting one ends no process, so a test ends the job itself.
"""

from pathlib import Path
from urllib.parse import urlsplit

import pytest

from e2e.flink.real_flink import RealFlink
from e2e.flink.rig import FlinkPods, example
from yk_shim.sandbox.waiting import wait_until

pytestmark = pytest.mark.real_flink


@pytest.fixture(scope="module")
def running_flink(shared_sandbox):
    with RealFlink(shared_sandbox.workspace) as flink:
        yield flink


@pytest.fixture
def flink(running_flink):
    yield running_flink
    running_flink.cancel_all()


@pytest.fixture
def release(install):
    return install(values=example("values.yaml")[0])


@pytest.fixture
def cluster(release, flink, api, namespace, add_node):
    """It fills the node."""
    add_node(cpu="2")
    cluster = FlinkPods(api, namespace, "counter")
    cluster.start_job_manager(flink)
    cluster.start_task_managers(1)
    cluster.wait_status("pods", taskmanager={"wanted": 1, "reserved": 0, "bound": 1})
    return cluster


def want_savepoints(cluster, folder):
    spec = {"onPreempt": "Savepoint", "savepointDir": folder.as_uri(), "snapshotTimeoutSeconds": 120}
    generation = cluster.api.patch(cluster.path, {"spec": spec})["metadata"]["generation"]
    wait_until(lambda: cluster.status()["observedGeneration"] == generation, "the spec to be seen")


def start_counting(flink, cluster, *files):
    job = flink.submit(*files)
    flink.wait_running(job)
    wait_until((job.folder / "counting").exists, "the job to have some state")
    cluster.wait_status("job", id=job.id, state="RUNNING")
    return job


def test_flink_listens_on_loopback_only(flink):
    addresses = flink.listening_addresses()
    assert len(addresses) >= 4
    assert [each for each in addresses if not each.is_loopback] == []


def test_a_job_is_tracked_to_its_end_beside_an_older_one(flink, cluster, release):
    older = start_counting(flink, cluster)
    job = flink.submit("pause", records=5)
    cluster.submit("submitter", job.id)
    status = cluster.wait_status("job", id=job.id, state="RUNNING", idSource="Submitter")
    assert [each["id"] for each in status["liveJobs"]] == [job.id, older.id]

    cluster.delete_pod("submitter")
    (job.folder / "pause").unlink()
    status = cluster.wait_status("job", id=job.id, state="FINISHED")
    assert status["liveJobs"] == [{"id": older.id, "state": "RUNNING"}]

    release.scheduler.kill()
    cluster.delete_pod("jm")
    release.start()
    after = wait_until(lambda: "liveJobs" not in (found := cluster.status()) and found, "the new leader's status")
    assert (after["job"], after["health"]["state"]) == (status["job"], "Healthy")


def test_a_preemption_records_a_savepoint_from_which_a_new_job_restores(flink, cluster, namespace, tmp_path):
    job = start_counting(flink, cluster)
    want_savepoints(cluster, tmp_path)
    namespace.create(example("urgent.yaml")[0])
    namespace.wait_bound("urgent")
    status = cluster.status()
    assert (status["snapshot"]["state"], cluster.task_managers_left()) == ("Succeeded", [])
    latest = flink.call("GET", f"/jobs/{job.id}/checkpoints")[1]["latest"]
    assert status["savepointPath"] == latest["savepoint"]["external_path"]
    assert status["lastCheckpoint"]["id"] == latest["completed"]["id"] > latest["savepoint"]["id"]
    assert status["savepointPath"] in namespace.wait_event("counter-tm-0", "SnapshotTaken")["note"]
    assert flink.overview(job)["state"] == "RUNNING"

    flink.cancel(job.id)
    successor = flink.submit(restore=status["savepointPath"])
    [count] = wait_until(lambda: successor.lines("restored"), "the new job to restore")
    assert int(count) == int(job.lines("snapshots")[0]) > 0
    assert cluster.wait_status("job", id=successor.id, state="RUNNING")["savepointPath"] == status["savepointPath"]


def test_a_scheduler_killed_mid_savepoint_resumes_the_same_trigger(flink, cluster, release, namespace, tmp_path):
    job = start_counting(flink, cluster, "slow")
    want_savepoints(cluster, tmp_path)
    namespace.create(example("urgent.yaml")[0])
    wait_until(lambda: job.lines("snapshots"), "Flink to begin the savepoint")
    release.scheduler.kill()
    begun = cluster.status()
    assert (begun["snapshot"]["state"], begun.get("savepointPath")) == ("InProgress", None)

    # The mark shows when the new leader has decided the preemption again, with the savepoint still under way.
    cluster.api.patch(f"{cluster.path}/status", {"status": {"waiting": None}})
    release.start()
    cluster.wait_status("waiting", reason="Preempted")
    assert cluster.task_managers_left() == ["counter-tm-0"]
    (job.folder / "slow").unlink()
    namespace.wait_bound("urgent")

    status = cluster.status()
    assert (status["snapshot"]["state"], status["snapshot"]["deadline"]) == ("Succeeded", begun["snapshot"]["deadline"])
    assert status["savepointTrigger"] == begun["savepointTrigger"]
    assert list(tmp_path.iterdir()) == [Path(urlsplit(status["savepointPath"]).path)]
    history = flink.call("GET", f"/jobs/{job.id}/checkpoints")[1]["history"]
    assert sorted(each["is_savepoint"] for each in history) == [False, True]

import json

import pytest

from jobkit.model.submission import Submission
from tests.api.control_plane import DEFAULT_IMAGE, PODS, node_of
from tests.support import eventually, role, training_job

WHOLE_CLUSTER = role(replicas=2, gpus=4)


def test_a_gang_waits_without_pods_until_all_of_it_fits(plane, submit, reaches):
    submit("first", role(gpus=1))
    plane.start_pods("first", 1)
    submit("gang", WHOLE_CLUSTER)
    assert "2 worker task(s) of 4 GPU" in reaches("gang", "NoRoom").status.message
    assert plane.pods("gang") == []
    plane.end_pods("first")
    assert {node_of(pod) for pod in plane.start_pods("gang", 2)} == {"a", "b"}
    reaches("gang", "Running")


def test_a_burst_of_jobs_never_shares_a_gpu(plane, client, submit):
    for number in range(12):
        submit(f"job-{number}", role(replicas=2, gpus=1))
    eventually(lambda: all(job.up_to_date for job in client.jobs()) and len(plane.pods()) >= 8)
    assert sorted(node_of(pod) for pod in plane.pods()) == ["a"] * 4 + ["b"] * 4


def test_pods_that_are_not_ours_take_room_and_a_wait_for_them_blocks_nobody(plane, submit, reaches):
    container = {"name": "main", "image": "x", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    plane.api.call("POST", PODS, {"metadata": {"name": "theirs"}, "spec": {"nodeName": "a", "containers": [container]}})
    submit("gang", WHOLE_CLUSTER)
    reaches("gang", "TooLarge")
    submit("small", role(gpus=1))
    plane.start_pods("small", 1)
    plane.end_pods("small")
    plane.api.call("DELETE", f"{PODS}/theirs", {"gracePeriodSeconds": 0})
    reaches("gang", "Starting")


def test_tasks_get_stable_names_and_the_frameworks_variables(plane, submit):
    submit("job", role("ps", awaited=False), role(replicas=2, gpus=2))
    pod = {pod["spec"]["hostname"]: pod for pod in plane.start_pods("job", 3)}["worker-1"]
    (container,) = pod["spec"]["containers"]
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    expected = {"MASTER_ADDR": "worker-0.job", "RANK": "1", "WORLD_SIZE": "2", "PET_NPROC_PER_NODE": "2"}
    assert (
        variables.items() >= (expected | {"JOBKIT_ATTEMPT": "1", "JOBKIT_ROLE": "worker", "JOBKIT_INDEX": "1"}).items()
    )
    assert json.loads(variables["TF_CONFIG"]) == {
        "cluster": {"ps": ["ps-0.job:2222"], "worker": ["worker-0.job:2222", "worker-1.job:2222"]},
        "task": {"type": "worker", "index": 1},
    }
    assert (container["image"], pod["spec"]["subdomain"]) == (DEFAULT_IMAGE, "job")


def test_a_role_with_bounds_runs_at_the_size_that_fits(plane, submit, reaches):
    submit("elastic", role(replicas=16, minReplicas=2, gpus=2))
    plane.start_pods("elastic", 4)
    assert len(reaches("elastic", "Running").status.tasks) == 4


def test_tasks_without_a_gang_take_turns(plane, submit, reaches):
    submit("sweep", role(replicas=3, gpus=4, gang=False))
    plane.start_pods("sweep", 2)
    reaches("sweep", "NoRoom")
    plane.end_pods("sweep")
    eventually(lambda: [pod["spec"]["hostname"] for pod in plane.pods("sweep")] == ["worker-2"])
    plane.start_pods("sweep", 1)
    plane.end_pods("sweep")
    assert reaches("sweep", "Succeeded").status.attempt == 1


def test_placement_groups_start_separately(plane, submit, reaches):
    submit("other", role(gpus=4))
    plane.start_pods("other", 1)
    submit("job", role("small", gpus=0, group="one"), role("large", 2, gpus=4, group="two"))
    assert [task.state for task in reaches("job", "NoRoom").status.tasks] == ["Pending", "Waiting", "Waiting"]
    plane.end_pods("other")
    plane.start_pods("job", 3)
    reaches("job", "Running")


@pytest.mark.parametrize(("code", "outcome"), [(0, "Starting"), (1, "DependencyFailed")])
def test_a_job_comes_after_another(plane, submit, reaches, code, outcome):
    submit("first")
    submit("second", after=["first"])
    reaches("second", "WaitingForJobs")
    plane.start_pods("first", 1)
    plane.end_pods("first", code)
    reaches("second", outcome)


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        ({"securityContext": {"runAsUser": -1}}, "runAsUser"),
        ({"imagePullSecrets": 5}, "malformed"),
        ({"initContainers": [{"name": "x", "image": "x", "resources": {"limits": {"cpu": "lots"}}}]}, "malformed"),
        ({"dnsPolicy": "Sometimes"}, "dnsPolicy"),
    ],
)
def test_a_bad_template_fails_its_own_job_and_frees_its_room(submit, reaches, pod, message):
    submit("bad", role(replicas=2, gpus=4, pod=pod))
    submit("good", WHOLE_CLUSTER)
    assert message in reaches("bad", "Failed").status.message
    reaches("good", "Starting")


def test_an_absurd_size_stalls_nobody(plane, submit, reaches):
    absurd = training_job("absurd", role(gpus=1, cpus="1e400"))
    assert not plane.kubectl_as("demo", "create", "--filename=-", stdin=json.dumps(absurd)).refusal
    submit("good", WHOLE_CLUSTER)
    reaches("absurd", "TooLarge")
    reaches("good", "Starting")


def test_a_predecessor_may_be_removed_once_it_has_succeeded(plane, client, submit, reaches):
    for name, job_role, after in (
        ("other", role(gpus=1), []),
        ("first", role(), []),
        ("second", WHOLE_CLUSTER, ["first"]),
    ):
        submit(name, job_role, after=after)
    for name in ("other", "first"):
        plane.start_pods(name, 1)
    plane.end_pods("first")
    reaches("second", "NoRoom")
    client.remove("first")
    plane.end_pods("other")
    reaches("second", "Starting")


def test_a_gang_on_a_lost_host_moves_and_spends_no_retry(plane, submit, reaches):
    submit("job", role(gpus=4))
    (lost,) = map(node_of, plane.start_pods("job", 1))
    reaches("job", "Running")
    try:
        plane.set_node(lost, "Unknown")
        (pod,) = eventually(lambda: [pod for pod in plane.pods("job") if node_of(pod) != lost])
    finally:
        plane.set_node(lost, "True")
    assert json.loads(pod["spec"]["containers"][0]["env"][-1]["value"])["lostAttempts"] == [1]
    assert reaches("job", "Starting").status.retries == 0


def test_a_restarted_scheduler_keeps_placements_order_and_outcomes(plane, submit, reaches):
    submit("running", role(gpus=4))
    submit("ending", role(gpus=4))
    before = plane.start_pods("running", 1)
    plane.start_pods("ending", 1)
    for name in ("older", "a-newer"):
        submit(name, role(gpus=4))
        reaches(name, "Queued")
    plane.stop(plane.scheduler)
    plane.end_pods("ending")
    plane.start_scheduler()
    reaches("ending", "Succeeded")
    reaches("older", "Starting")
    reaches("a-newer", "NoRoom")
    assert [pod["metadata"]["uid"] for pod in plane.pods("running")] == [before[0]["metadata"]["uid"]]


def test_cells_that_are_kept_for_the_head_stay_kept_through_a_restart(plane, client, guest, submit, reaches):
    for name in ("short", "long"):
        submit(name, role(gpus=4))
        plane.start_pods(name, 1)
    submit("gang", WHOLE_CLUSTER)
    reaches("gang", "NoRoom")
    plane.end_pods("short")
    eventually(lambda: (place := client.get("gang").status.queue) and place.keeps_lead, "cells to be kept")
    plane.stop(plane.scheduler)
    # Its owner has no GPUs, so fair share would put it first.
    guest.submit(Submission(training_job("small", role(gpus=4))))
    plane.start_scheduler()
    assert reaches("small", "Queued", guest).status.reason != "NoRoom"
    plane.end_pods("long")
    reaches("gang", "Starting")
    assert plane.pods("small") == []


def test_a_status_that_cannot_be_read_stops_no_other_job(plane, submit, reaches):
    path = submit("damaged", suspend=True).path
    reaches("damaged", "Halted")
    plane.api.call("PATCH", f"{path}/status", {"status": {"tasks": "none"}})
    plane.stop(plane.scheduler)
    plane.start_scheduler()
    submit("next")
    reaches("next", "Starting")
    eventually(lambda: "damaged is left alone" in (plane.folder / "scheduler.log").read_text())
    plane.api.call("DELETE", path)
    submit("last")
    reaches("last", "Starting")


def test_the_order_outlasts_a_restart_and_later_writes_to_the_jobs(plane, client, submit, reaches):
    submit("running", role(replicas=2, gpus=4))
    plane.start_pods("running", 2)
    names = ["d", "c", "b", "a"]
    for name in names[:2]:
        submit(name, role(replicas=2, gpus=4))
    for name in reversed(names[:2]):
        reaches(name, "Queued")
    plane.stop(plane.scheduler)
    for name in reversed(names[:2]):
        plane.tool("kubectl", "label", "trainingjob", name, "touched=yes")
    for name in names[2:]:
        submit(name, role(replicas=2, gpus=4))
    plane.end_pods("running")
    plane.start_scheduler()
    for name in names:
        reaches(name, "Starting")
        assert [job.name for job in client.jobs() if job.phase == "Starting"] == [name]
        client.kill(name)


def test_jobs_that_came_while_no_scheduler_ran_are_all_read_before_one_starts(plane, client, submit, reaches):
    plane.stop(plane.scheduler)
    for name in ("oldest", "a-newer", "b-newer"):
        submit(name, role(replicas=2, gpus=4))
    plane.start_scheduler()
    eventually(lambda: all(job.up_to_date for job in client.jobs()))
    reaches("a-newer", "NoRoom")
    assert [job.name for job in client.jobs() if job.phase == "Starting"] == ["oldest"]


def test_the_scheduler_rides_out_a_restart_of_the_api_server(plane, submit, reaches):
    submit("job")
    plane.start_pods("job", 1)
    plane.stop(plane.api_server)
    plane.start_api_server()
    plane.end_pods("job")
    assert reaches("job", "Succeeded").status.attempt == 1


def test_a_job_that_passed_a_higher_priority_cannot_keep_it_waiting_by_raising_its_grace_time(
    plane, client, submit, reaches
):
    submit("long", role(gpus=4), priority=10)
    plane.start_pods("long", 1)
    submit("head", WHOLE_CLUSTER, priority=10)
    reaches("head", "NoRoom")
    submit("small", role(gpus=1))
    plane.start_pods("small", 1)
    client.halt("small", grace=86400, wait=False)
    assert eventually(lambda: plane.pods("small")[0]["metadata"].get("deletionGracePeriodSeconds")) == 300

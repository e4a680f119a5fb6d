import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobkit.client import Client
from jobkit.errors import Conflict, NotFound, TimedOut
from jobkit.model.status import Phase
from tests.support import PROGRAMS, eventually, refusal, role, run

WHOLE_CLUSTER = role(replicas=2, gpus=4)


@pytest.fixture
def running(plane, submit, reaches):
    submit("job", WHOLE_CLUSTER, haltGraceSeconds=45)
    plane.start_pods("job", 2)
    reaches("job", "Running")


@pytest.fixture
def signalled(plane):
    def signalled():
        eventually(lambda: all("deletionTimestamp" in pod["metadata"] for pod in plane.pods("job")))
        return {pod["metadata"]["deletionGracePeriodSeconds"] for pod in plane.pods("job")}

    return signalled


def test_halt_returns_when_the_pods_are_gone_and_resume_goes_through_the_queue(
    plane, client, submit, reaches, running, signalled
):
    with ThreadPoolExecutor() as background:
        halting = background.submit(client.halt, "job")
        assert signalled() == {45}
        submit("other", WHOLE_CLUSTER)
        reaches("other", "NoRoom")
        assert not halting.done()
        plane.end_pods("job", stopped=True)
        assert halting.result().phase == Phase.HALTED
    assert plane.pods("job") == []
    assert client.halt("job").phase == Phase.HALTED
    plane.start_pods("other", 2)
    assert client.resume("job").status.reason == "NoRoom"
    plane.end_pods("other")
    assert {pod["spec"]["hostname"] for pod in plane.start_pods("job", 2)} == {"worker-0", "worker-1"}
    assert reaches("job", "Running").status.attempt == 2


def test_plain_kubectl_halts_too(plane, running, reaches):
    patch = ["patch", "tj", "job", "--type=merge", "--patch", '{"spec": {"suspend": true}}']
    run(plane.tools / "kubectl", "--kubeconfig", plane.user_kubeconfig, *patch)
    reaches("job", "Halting")


def test_the_grace_time_can_be_set_at_the_halt_and_kill_cuts_it_short(plane, client, running, signalled):
    client.halt("job", grace=500, wait=False)
    assert signalled() == {500}
    client.kill("job", wait=False)
    eventually(lambda: signalled() == {2})
    plane.end_pods("job", 137, stopped=True)
    assert client.wait("job").phase == Phase.KILLED
    with pytest.raises(Conflict, match="was killed"):
        client.resume("job")


def test_a_job_that_finishes_during_a_halt_has_succeeded(plane, client, running, signalled):
    client.halt("job", wait=False)
    signalled()
    plane.end_pods("job")
    assert client.halt("job").phase == Phase.SUCCEEDED
    with pytest.raises(Conflict, match="has succeeded"):
        client.resume("job")


def test_racing_retries_of_a_failed_job_start_it_once(plane, client, running, reaches):
    plane.end_pods("job", 1)
    reaches("job", "Failed")
    with ThreadPoolExecutor() as clients:
        list(clients.map(lambda _: Client(plane.user_kubeconfig).resume("job"), range(4)))
    plane.start_pods("job", 2)
    job = reaches("job", "Running")
    assert (job.status.attempt, job.spec.rerun) == (2, 1)


def test_racing_halts_and_resumes_never_overlap_two_attempts(plane, client, submit, reaches):
    version = plane.api.call("GET", "/api/v1/pods")["metadata"]["resourceVersion"]
    submit("job", role(replicas=3, gpus=1))

    def meddle(seed):
        choices, own = random.Random(seed), Client(plane.user_kubeconfig)
        for _ in range(15):
            own.halt("job", wait=False) if choices.random() < 0.5 else own.resume("job")

    with ThreadPoolExecutor() as clients:
        list(clients.map(meddle, range(4)))
    job = client.halt("job")
    assert (job.phase, plane.pods("job")) == (Phase.HALTED, [])
    assert job.status.attempt > 1
    present, attempts_seen = {}, set()
    for event in plane.api.watch("/api/v1/pods", 1, resourceVersion=version):
        metadata = event["object"]["metadata"]
        present[metadata["name"]] = metadata["labels"]["jobkit.dev/attempt"]
        attempts_seen |= set(present.values())
        assert len(set(present.values())) == 1
        if event["type"] == "DELETED":
            del present[metadata["name"]]
    assert len(attempts_seen) > 1


def test_a_queued_job_halts_at_once_and_wait_can_time_out(client, submit, running):
    submit("queued", WHOLE_CLUSTER)
    halted = client.halt("queued")
    assert (halted.phase, halted.status.attempt) == (Phase.HALTED, 0)
    with pytest.raises(TimedOut, match="still Halted"):
        client.wait("queued", timeout=0)


def test_rm_refuses_a_running_job_and_a_wrong_name_gets_a_suggestion(client, running):
    with pytest.raises(Conflict, match="--force"):
        client.remove("job")
    with pytest.raises(NotFound, match="Did you mean job"):
        client.halt("jbo")


def test_the_cli_explains_a_failure_and_wait_exits_with_an_error(plane, running):
    def jobkit(*words):
        return run(PROGRAMS / "jobkit", *words, env={"KUBECONFIG": plane.user_kubeconfig}, check=False)

    plane.end_pods("job", 7, lastLines="KeyError: 'RNAK'")
    assert jobkit("wait", "job").returncode == 1
    shown = jobkit("status", "job").stdout
    assert "exited with code 7" in shown and "KeyError: 'RNAK'" in shown
    assert json.loads(jobkit("status", "job", "-o", "json").stdout)["status"]["phase"] == "Failed"
    assert jobkit("ls").stdout.splitlines()[1].split()[:4] == ["job", "Failed", "0/2", "8"]
    assert "already a job job" in refusal(jobkit("submit", "--no-code", "--name", "job", "--", "true"))
    assert "Choose from: default" in refusal(jobkit("submit", "--no-code", "--vc", "vision", "--", "true"))
    completed = run(
        PROGRAMS / "jobkit",
        env={
            "KUBECONFIG": plane.user_kubeconfig,
            "_JOBKIT_COMPLETE": "complete_bash",
            "COMP_WORDS": "jobkit halt j",
            "COMP_CWORD": "2",
        },
    )
    assert completed.stdout.split() == ["job"]

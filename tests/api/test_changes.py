"""Going on with a job that has been changed, and starting one like it. There is no volume here, so no code is sent."""

import json

import pytest

from jobkit.api import Api
from jobkit.errors import InvalidJob
from jobkit.model import jobs_path
from tests.api.control_plane import NAMESPACE
from tests.support import PROGRAMS, eventually, refusal, role, run

JOBS = jobs_path(NAMESPACE)


@pytest.fixture
def jobkit(plane):
    return lambda *words, **options: run(PROGRAMS / "jobkit", "--kubeconfig", plane.user_kubeconfig, *words, **options)


def main_of(pod):
    return pod["spec"]["containers"][0]


def halt(plane, client, reaches, name):
    client.halt(name, wait=False)
    reaches(name, "Halting")
    plane.end_pods(name, stopped=True)
    return reaches(name, "Halted")


def test_a_job_that_ran_out_of_memory_says_what_to_type_and_goes_on_with_more(plane, jobkit, reaches):
    jobkit("submit", "--no-code", "--name", "job", "--memory", "300Mi", "--", "train")
    plane.start_pods("job", 1)
    plane.end_pods("job", 1, outOfMemory=True, lastLines="a worker was killed")
    before = reaches("job", "Failed")
    advice = "Its limit was 300Mi. To go on from its checkpoint with more: jobkit resume job --memory 600Mi"
    assert advice in jobkit("status", "job").stdout
    jobkit(*advice.partition("jobkit ")[2].split())
    (pod,) = plane.start_pods("job", 1)
    assert main_of(pod)["resources"]["limits"]["memory"] == "600Mi"
    after = reaches("job", "Running")
    assert (after.folder, after.status.attempts[0]) == (before.folder, before.status.attempts[0])


def test_more_gpus_bring_their_share_and_wait_their_turn(plane, client, jobkit, submit, reaches):
    jobkit("submit", "--no-code", "--name", "job", "--gpus", "1", "--", "train")
    (pod,) = plane.start_pods("job", 1)
    resources = main_of(pod)["resources"]
    assert (resources["requests"]["cpu"], resources["limits"]["memory"]) == ("3600m", "14745Mi")
    assert "first let it save: jobkit halt job" in refusal(jobkit("resume", "job", "--gpus", "4", check=False))
    halt(plane, client, reaches, "job")
    assert "can never fit" in refusal(jobkit("resume", "job", "--gpus", "5", check=False))

    submit("other", role(gpus=1))
    reaches("other", "Starting")
    jobkit("resume", "job", "--gpus", "4", "--replicas", "2", "--time-limit", "1h", "-e", "A=b")
    assert reaches("job", "NoRoom").spec.time_limit_seconds == 3600
    client.kill("other")
    for pod in plane.start_pods("job", 2):
        variables = {it["name"]: it.get("value") for it in main_of(pod)["env"]}
        assert main_of(pod)["resources"]["requests"]["cpu"] == "14400m"
        assert {
            "WORLD_SIZE": "2",
            "PET_NPROC_PER_NODE": "4",
            "OMP_NUM_THREADS": "4",
            "A": "b",
        }.items() <= variables.items()


def test_a_waiting_job_can_be_made_smaller(plane, jobkit, submit, reaches):
    submit("other", role(gpus=1))
    reaches("other", "Starting")
    jobkit("submit", "--no-code", "--name", "job", "--gpus", "4", "--replicas", "2", "--", "train")
    reaches("job", "NoRoom")
    jobkit("resume", "job", "--replicas", "1")
    assert len(reaches("job", "Starting").status.tasks) == 1


def test_a_waiting_jobs_share_follows_the_nodes(plane, client, jobkit, submit, reaches):
    submit("other", role(replicas=2, gpus=4))
    reaches("other", "Starting")
    jobkit("submit", "--no-code", "--name", "job", "--gpus", "4", "--", "train")
    reaches("job", "NoRoom")
    try:
        for name in "ab":
            plane.api.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"allocatable": {"cpu": "10"}}})
        client.kill("other")
        assert reaches("job", "Starting").status.shares["worker"]["cpu"] == "9000m"
    finally:
        for name in "ab":
            plane.set_node(name, "True")


def test_the_api_server_lets_a_job_change_only_at_rest_and_within_the_rules(plane, client, submit, reaches):
    def patch(**spec):
        return Api(plane.user_kubeconfig).call("PATCH", f"{JOBS}/job", {"spec": spec})

    def with_image(image):
        changed = role()
        changed["template"]["spec"]["containers"][0]["image"] = image
        return [changed]

    submit("job")
    plane.start_pods("job", 1)
    for change in ({"roles": [role(gpus=4)]}, {"mendedCode": "0" * 64}, {"packages": {"worker": "0" * 64}}):
        with pytest.raises(InvalidJob, match="unless it is Halted or Failed"):
            patch(**change)
    halt(plane, client, reaches, "job")
    with pytest.raises(InvalidJob, match="renamed"):
        patch(roles=[role("other")])
    with pytest.raises(InvalidJob, match="pinned by its digest"):
        patch(roles=with_image("other:latest"))
    assert (
        "hostNetwork"
        in plane.kubectl_as(
            "demo",
            "patch",
            "tj",
            "job",
            "--type=merge",
            "-p",
            json.dumps({"spec": {"roles": [role(pod={"hostNetwork": True})]}}),
        ).refusal
    )
    patch(roles=with_image(rebuilt := "images.test/new@sha256:" + "1" * 64), suspend=False)
    assert main_of(eventually(lambda: plane.pods("job"))[0])["image"] == rebuilt


def test_a_job_like_another_has_its_settings_and_a_secret_of_its_own(plane, client, jobkit, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "{name: first, code: false, command: train, gpus: 1, grace: 5m, suspend: true, env: {A: a, B: b}, "
        "secrets: {TOKEN: hush}}"
    )
    jobkit("submit", tmp_path)
    client.kill("first")
    assert "submit --from first" in refusal(jobkit("resume", "first", "--gpus", "2", check=False))
    assert jobkit("submit", "--from", "first", "--gpus", "2", "-e", "B=c", "--", "evaluate").stdout == "first-2\n"
    (pod,) = eventually(lambda: plane.pods("first-2"))
    variables = {it["name"]: it.get("value") or it.get("valueFrom") for it in main_of(pod)["env"]}
    assert (main_of(pod)["args"], variables["A"], variables["B"]) == (["evaluate"], "a", "c")
    assert (main_of(pod)["resources"]["limits"]["nvidia.com/gpu"], pod["spec"]["terminationGracePeriodSeconds"]) == (
        "2",
        300,
    )
    name = variables["TOKEN"]["secretKeyRef"]["name"]
    secret = plane.api.call("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}")
    assert (plane.api.secret(name, "TOKEN"), secret["metadata"]["ownerReferences"][0]["name"]) == ("hush", "first-2")

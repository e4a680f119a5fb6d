"""What the scheduler puts in a pod so that its user gets neither a host's devices nor another's private image."""

import pytest

from jobkit.api import Api
from jobkit.model import jobs_path
from jobkit.model.submission import Submission
from tests.api.control_plane import NAMESPACE, REGISTRY, path_of
from tests.support import eventually, role, training_job

HOME = f"/api/v1/namespaces/{NAMESPACE}"
SWITCHES = ["NVIDIA_MOFED", "NVIDIA_NVSWITCH", "NVIDIA_GDS", "NVIDIA_GDRCOPY", "NVIDIA_IMEX_CHANNELS"]
PRIVATE = "private.test/team/model:1"


def everywhere(**settings):
    """A role whose task, sidecar and init container each have these settings and a GPU."""
    result = role(gpus=1)
    pod = result["template"]["spec"]
    main = pod["containers"][0] | {"image": f"{REGISTRY}/platform/a@sha256:{'0' * 64}"} | settings
    pod.update(containers=[main, main | {"name": "side"}], initContainers=[main | {"name": "first"}])
    return result


def containers(plane, job):
    (pod,) = eventually(lambda: plane.pods(job), f"the pod of {job}")
    return pod["spec"]["initContainers"] + pod["spec"]["containers"]


@pytest.fixture
def sources(plane):
    """Makes a ConfigMap or a Secret, until the test ends."""
    user, made = Api(plane.user_kubeconfig), []

    def make(kind, name, data):
        user.call("POST", f"{HOME}/{kind}", {"metadata": {"name": name}, "data": data})
        made.append(f"{HOME}/{kind}/{name}")

    yield make
    for path in made:
        user.call("DELETE", path)


def test_no_container_can_switch_on_a_hosts_other_devices(plane, submit):
    """A container's `env` overrides both its `envFrom` and its image's ENV."""
    submit("job", everywhere(env=[{"name": name, "value": "enabled"} for name in SWITCHES[:3]]))
    for container in containers(plane, "job"):
        found = [it for it in container["env"] if it["name"] in SWITCHES]
        assert sorted(found, key=str) == [{"name": name} for name in sorted(SWITCHES)]


def test_env_from_gives_a_gpu_container_every_variable_but_the_choice_of_gpus(plane, submit, sources):
    sources("configmaps", "settings", {"NVIDIA_VISIBLE_DEVICES": "all", "RATE": "1", "RANK": "7"})
    sources("secrets", "keys", {"VISIBLE_DEVICES": "YWxs", "TOKEN": "YWxs"})
    given = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "keys"}, "prefix": "NVIDIA_"}]
    submit("job", everywhere(envFrom=[*given, {"secretRef": {"name": "absent", "optional": True}}]))
    found = containers(plane, "job")
    for container in found:
        variables = {it["name"]: it for it in container["env"]}
        assert "envFrom" not in container
        assert "NVIDIA_VISIBLE_DEVICES" not in variables
        assert variables["RATE"]["valueFrom"]["configMapKeyRef"].items() >= {"name": "settings", "key": "RATE"}.items()
        assert variables["NVIDIA_TOKEN"]["valueFrom"]["secretKeyRef"]["key"] == "TOKEN"
    assert [it for it in found[1]["env"] if it["name"] == "RANK"][-1]["value"] == "0"


def test_a_source_of_variables_may_come_just_after_its_job(plane, submit, reaches, sources):
    submit("job", everywhere(envFrom=[{"configMapRef": {"name": "late"}}]))
    reaches("job", "Starting")
    sources("configmaps", "late", {"RATE": "1"})
    assert all(container["env"][0]["name"] == "RATE" for container in containers(plane, "job"))


def test_a_source_that_never_comes_fails_the_job_by_name(plane, client, submit, reaches):
    submit("job", everywhere(envFrom=[{"secretRef": {"name": "never"}}]))
    tasks = [task.to_json() | {"placedAt": "2020-01-01T00:00:00Z"} for task in reaches("job", "Starting").status.tasks]
    # That is long enough for the source, and must not be taken for a start that has timed out.
    tasks[0]["stuckSince"] = "2100-01-01T00:00:00Z"
    plane.api.call("PATCH", f"{jobs_path(NAMESPACE)}/job/status", {"status": {"tasks": tasks}})
    assert "Secret never, which does not exist" in reaches("job", "Failed").status.message


def policies(plane, job):
    return [container["imagePullPolicy"] for container in containers(plane, job)]


@pytest.mark.parametrize("image", [PRIVATE, f"private.test/team/model@sha256:{'2' * 64}", f"{REGISTRY}1/platform/a:1"])
def test_an_outside_registry_is_asked_whatever_the_template_says(plane, submit, image):
    submit("job", everywhere(image=image, imagePullPolicy="Never"))
    assert policies(plane, "job") == ["Always"] * 3


@pytest.mark.parametrize("repository", ["platform/pytorch", "users/demo/model"])
def test_the_clusters_own_registry_is_not_asked_for_what_a_host_has(plane, submit, repository):
    submit("job", everywhere(image=f"{REGISTRY}/{repository}@sha256:{'2' * 64}"))
    assert policies(plane, "job") == ["IfNotPresent"] * 3


def test_only_the_user_who_has_pulled_an_image_then_starts_it_without_its_registry(
    plane, client, guest, submit, reaches
):
    image, pulled = "private.test/pulled:1", f"private.test/pulled@sha256:{'3' * 64}"
    wanted = everywhere(image=image)
    wanted["template"]["spec"]["containers"][1]["image"] = "private.test/refused:1"
    submit("job", wanted)
    (pod,) = plane.start_pods("job", 1)
    started = {"image": image, "imageID": pulled, "restartCount": 0, "ready": True, "state": {"running": {}}}
    refused = started | {"name": "side", "imageID": "", "ready": False, "state": {"waiting": {}}}
    plane.api.call(
        "PATCH", f"{path_of(pod)}/status", {"status": {"containerStatuses": [started | {"name": "main"}, refused]}}
    )
    eventually(lambda: client.get("job").status.images["worker"].image == pulled)
    client.halt("job", wait=False)
    reaches("job", "Halting")
    plane.end_pods("job", stopped=True)
    reaches("job", "Halted")
    client.resume("job")
    assert policies(plane, "job") == ["IfNotPresent", "IfNotPresent", "Always"]
    client.kill("job", wait=False)
    plane.end_pods("job", stopped=True)
    submit("next", everywhere(image=image))
    guest.submit(Submission(training_job("theirs", everywhere(image=image))))
    assert (policies(plane, "next"), policies(plane, "theirs")) == (["IfNotPresent"] * 3, ["Always"] * 3)

    # A later user of this name must inherit nothing.
    for name in ("job", "next"):
        plane.api.call("DELETE", f"{jobs_path(NAMESPACE)}/{name}")
    eventually(lambda: not plane.pods("next"))
    submit("last", everywhere(image=image))
    assert policies(plane, "last") == ["Always"] * 3

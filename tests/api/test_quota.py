"""The meter and its admission policy, with 8 MiB for all users, of which one user gets 2."""

import base64
import json
import sys

import pytest

from jobkit.api import Api
from jobkit.errors import Forbidden
from jobkit.model import jobs_path
from jobkit.model.reports import CONFIG_MAPS
from tests.api.control_plane import GUEST_NAMESPACE, NAMESPACE
from tests.support import eventually, role, training_job

HOME, TEXT = f"/api/v1/namespaces/{NAMESPACE}", "x" * 600_000
BIG_ROLE = role(pod={"initContainers": [{"name": "first", "image": "a", "args": [TEXT]}]})
KINDS = {
    "ConfigMaps": (f"{HOME}/configmaps", {"data": {"a": TEXT}}),
    "Secrets": (f"{HOME}/secrets", {"data": {"a": base64.b64encode(TEXT[:450_000].encode()).decode()}}),
    "jobs": (jobs_path(NAMESPACE), training_job("big", BIG_ROLE, suspend=True)),
}
SMALL = {"metadata": {"name": "small"}}


def refusal(api, method, path, body):
    try:
        api.call(method, path, body, dryRun="All")
    except Forbidden as error:
        return str(error)
    return ""


@pytest.fixture
def user(plane):
    account = plane.sign_in("jobkit-system", "jobkit-quota")
    meter = plane.spawn("quota", sys.executable, "-m", "jobkit_platform.quota", "8", KUBECONFIG=account)
    eventually(lambda: "jobkit-quota" in str(plane.api.call("GET", CONFIG_MAPS)), "the meter")
    yield (api := Api(plane.user_kubeconfig))
    assert meter.poll() is None
    plane.stop(meter)
    plane.api.call("DELETE", f"{CONFIG_MAPS}/jobkit-quota")
    for path, _ in KINDS.values():
        plane.api.call("DELETE", path, labelSelector="big")
    eventually(lambda: not refusal(api, "POST", f"{HOME}/configmaps", SMALL))


def fill(user, kind):
    path, body = KINDS[kind]
    for number in range(4):
        user.call("POST", path, body | {"metadata": {"name": f"big-{number}", "labels": {"big": "yes"}}})
    return eventually(lambda: refusal(user, "POST", f"{HOME}/configmaps", SMALL), "the refusal", 30)


@pytest.mark.parametrize(("kind", "remedy"), [("ConfigMaps", "delete configmap"), ("Secrets", "delete secret")])
def test_a_user_who_is_full_is_told_what_to_remove_and_holds_up_nobody_else(plane, user, kind, remedy):
    assert f"your {kind} take 2 MiB" in fill(user, kind)
    assert remedy in plane.kubectl_as("demo", "create", "-f", "-", stdin=json.dumps(training_job("job"))).refusal
    assert refusal(user, "PATCH", f"{KINDS[kind][0]}/big-0", {"data": {"b": "bW9yZQ=="}})
    assert not refusal(Api(plane.guest_kubeconfig), "POST", jobs_path(GUEST_NAMESPACE), training_job("job"))
    user.call("DELETE", f"{KINDS[kind][0]}/big-3")
    eventually(lambda: not refusal(user, "POST", f"{HOME}/configmaps", SMALL), "room again", 30)


def test_full_of_jobs_a_user_can_still_halt_resume_kill_and_remove_them(client, user, submit):
    submit("job", role(gpus=1), suspend=True)
    assert "jobkit rm" in fill(user, "jobs")
    path = f"{jobs_path(NAMESPACE)}/job"
    assert refusal(user, "PATCH", path, {"metadata": {"annotations": {"notes": "more"}}})
    assert refusal(user, "PATCH", path, {"spec": {"roles": [role(replicas=9, gpus=1)]}})
    client.resume("job")
    assert client.halt("job", grace=5).phase == "Halted"
    assert client.kill("job").phase == "Killed"
    user.call("DELETE", f"{jobs_path(NAMESPACE)}/big-0")
    eventually(lambda: not refusal(user, "POST", jobs_path(NAMESPACE), training_job("next")), "room again", 30)


def test_rewriting_one_object_counts_too(user):
    path, body = KINDS["ConfigMaps"]
    user.call("POST", path, body | {"metadata": {"name": "big", "labels": {"big": "yes"}}})
    for number in range(4):
        user.call("PATCH", f"{path}/big", {"data": {"version": str(number)}})
    assert "Try again in ten minutes" in eventually(lambda: refusal(user, "POST", path, SMALL), "the refusal", 30)


def test_the_meter_cannot_read_the_clusters_own_secrets(control_plane):
    meter = Api(control_plane.sign_in("jobkit-system", "jobkit-quota"))
    with pytest.raises(Forbidden):
        meter.call("GET", "/api/v1/namespaces/jobkit-system/secrets")

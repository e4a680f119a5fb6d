"""What the API server itself accepts and refuses, from an ordinary user."""

import pytest

from jobkit.api import Api
from jobkit.errors import Forbidden, InvalidJob
from jobkit.model import jobs_path
from jobkit.model.submission import Submission
from tests.api.control_plane import NAMESPACE, PODS
from tests.support import role, training_job

JOBS = jobs_path(NAMESPACE)


@pytest.fixture
def user(plane):
    return Api(plane.user_kubeconfig)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (training_job("job", role(), role()), "role names must differ"),
        (training_job("job", role(minReplicas=2)), "minReplicas"),
        (training_job("job", role("a", 4000), role("b", 4000)), "at most 4096 tasks"),
        (training_job("job", role(awaited=False)), "must be awaited"),
        (training_job("job", role(pod={"nodeSelector": ["a"]})), "nodeSelector"),
        (training_job("jobkit-files"), "reserved"),
        (training_job("1st"), "metadata.name"),
    ],
)
def test_an_impossible_job_is_refused(user, job, message):
    with pytest.raises(InvalidJob, match=message):
        user.call("POST", JOBS, job)


@pytest.mark.parametrize(
    "change", [{"roles": [role(replicas=2)]}, {"roles": [role(cpus="9")]}, {"code": "0" * 64}, {"kill": False}]
)
def test_what_a_job_runs_cannot_change_and_a_kill_is_final(user, change):
    user.call("POST", JOBS, training_job("job", kill=True))
    with pytest.raises(InvalidJob, match="cannot"):
        user.call("PATCH", f"{JOBS}/job", {"spec": change})


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", PODS),
        ("PATCH", f"{JOBS}/job/status"),
        ("GET", jobs_path("user-other")),
        ("PATCH", f"{jobs_path('user-other')}/job"),
    ],
)
def test_a_user_can_neither_skip_the_queue_nor_touch_anothers_jobs(user, method, path):
    with pytest.raises(Forbidden):
        user.call(method, path, None if method == "GET" else {"metadata": {"name": "job"}})


def test_a_name_that_is_taken_gets_a_number(client):
    submission = Submission(training_job("mnist", suspend=True), exact_name=False)
    assert [client.submit(submission).name for _ in range(3)] == ["mnist", "mnist-2", "mnist-3"]

"""`exec`, `stacks`, `ssh` and `open` find their pod so. People run them as soon as a task's log has begun."""

import pytest

from jobkit.errors import Conflict
from jobkit_transfer import tasks
from tests.support import eventually, role


def test_a_task_is_reached_though_neither_its_job_nor_its_pod_says_yet_that_it_runs(
    plane, client, submit, reaches, monkeypatch
):
    submit("job")
    starting, pods_of = reaches("job", "Starting"), tasks.pods_of

    def start_after_the_first_look(api, job):
        monkeypatch.undo()
        pods = pods_of(api, job)
        plane.start_pods("job", 1)
        return pods

    monkeypatch.setattr(tasks, "pods_of", start_after_the_first_look)
    assert tasks.task_of(tasks.running_pod(client.api, starting, None)) == "worker-0"


def test_a_task_that_does_not_start_is_refused(plane, client, submit, reaches, monkeypatch):
    submit("job")
    eventually(lambda: plane.pods("job"))
    monkeypatch.setattr(tasks, "START_SECONDS", 0)
    with pytest.raises(Conflict, match=r"has no running task\. It is Starting"):
        tasks.running_pod(client.api, reaches("job", "Starting"), None)


def test_a_queued_job_is_refused_without_a_wait(client, submit, reaches, monkeypatch):
    submit("first", role(replicas=2, gpus=4))
    reaches("first", "Starting")
    submit("job", role(gpus=1))
    queued = reaches("job", "NoRoom")
    monkeypatch.setattr(tasks, "POLL_SECONDS", None)
    with pytest.raises(Conflict, match="It is Queued"):
        tasks.running_pod(client.api, queued, None)

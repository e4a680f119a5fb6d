"""What a job says when a host or the volume fails. The pods' statuses are simulated."""

import json

import pytest

from jobkit.cli import display
from jobkit.model.volume import SUPERVISOR
from jobkit_platform.common.config import Config
from jobkit_platform.common.portable.protocol import VARIABLE
from jobkit_platform.scheduler import manifests
from tests.support import role
from tests.unit.platform.scheduler.life import Life

STARTED, LATER = "2027-01-15T08:00:05Z", "2027-01-15T08:10:00Z"


@pytest.fixture
def life():
    life = Life()
    life.run_all()
    return life


def pod(life, place):
    return list(life.pods.values())[place]


def probe(life, place, ready, since=LATER):
    status = pod(life, place)["status"]
    status["containerStatuses"][0] |= {"ready": ready, "state": {"running": {"startedAt": STARTED}}}
    status["conditions"] = [{"type": "ContainersReady", "status": str(ready), "lastTransitionTime": since}]
    life.reconcile()


def outcome(life):
    life.remove_pods()
    last = life.status["attempts"][0]
    assert (life.status["retries"], last["outcome"]) == (0, "Queued")
    return last["reason"], last["message"]


def after_an_outage():
    life = Life(role())
    life.end(0, 143, stopped=True, setback="VolumeUnavailable")
    life.remove_pods()
    life.reconcile(15)
    return life


def test_a_pod_is_probed_and_its_supervisor_told_of_the_shared_volumes_that_it_may_write_to():
    claims = [{"name": name, "persistentVolumeClaim": {"claimName": name, "readOnly": name == "a"}} for name in "ab"]
    worker = role(pod={"volumes": claims})
    worker["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": it, "mountPath": f"/{it}"} for it in "ab"]
    job = Life(worker).job
    main = manifests.pod(job, job.status.tasks[0], Config("image"))["spec"]["containers"][0]
    settings = json.loads(next(it["value"] for it in main["env"] if it["name"] == VARIABLE))
    assert settings["probePort"] == main["readinessProbe"]["httpGet"]["port"]
    assert settings["sharedVolumes"] == {"/b": "b"}


def test_a_volume_that_hangs_shows_for_as_long_as_it_does(life):
    probe(life, 1, False, since=STARTED)
    assert life.status["reason"] == "Running"
    probe(life, 1, False)
    assert "The volume does not answer on node" in display.headline(life.job)
    assert display.job_list([life.job]).endswith("VolumeUnavailable")
    probe(life, 1, True)
    assert (life.status["reason"], life.status["attempt"]) == ("Running", 1)


def test_a_probe_of_the_users_own_says_nothing_of_the_volume():
    worker = role()
    worker["template"]["spec"]["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 80}}
    life = Life(worker)
    life.run_all()
    probe(life, 0, False)
    assert life.status["reason"] == "Running"


def test_a_crash_beside_a_task_whose_volume_hangs_costs_no_retry(life):
    probe(life, 1, False)
    life.end(0, 1)
    life.container(1, {"terminated": {"exitCode": 137}}, deletionTimestamp=LATER)
    life.reconcile()
    assert outcome(life) == ("VolumeUnavailable", "Task worker-1 was interrupted: its volume does not answer.")


def test_a_pod_that_cannot_start_in_a_long_outage_says_so_and_never_fails():
    life = after_an_outage()
    life.container(0, {"waiting": {"reason": "ContainerCreating"}})
    life.reconcile(29)
    assert life.status["reason"] == "Starting"
    life.reconcile(1)
    assert life.status["reason"] == "VolumeUnavailable"
    life.reconcile(3600)
    assert (life.remove_pods(), life.status["reason"], life.status["retries"]) == ("Queued", "VolumeUnavailable", 0)


def test_a_supervisor_that_hangs_from_its_start_after_an_outage_is_not_shown_as_healthy():
    life = after_an_outage()
    life.run_all()
    probe(life, 0, False, since=STARTED)
    assert life.status["reason"] == "Running"
    life.reconcile(30)
    assert life.status["reason"] == "VolumeUnavailable"


def test_a_volume_without_a_supervisor_is_not_the_jobs_fault():
    life = Life(role())
    error = f'unable to start container process: exec: "{SUPERVISOR[0]}": stat {SUPERVISOR[0]}: no such file'
    life.container(0, {"terminated": {"exitCode": 128, "reason": "StartError", "message": error}})
    life.reconcile()
    assert outcome(life)[0] == "VolumeUnavailable"


def test_a_job_over_its_quota_waits_for_as_long_as_it_takes(life):
    for _ in range(8):
        life.end(0, 1)
        life.end(1, 1, stopped=True, setback="OverQuota", fenced="its quota is 1 GiB")
        assert (life.remove_pods(), life.status["reason"], life.status["retries"]) == ("Queued", "OverQuota", 0)
        life.reconcile()
        assert "its quota is 1 GiB" in life.status["message"]
        life.reconcile(600)
        life.run_all()


@pytest.mark.parametrize(
    "peer",
    [{}, {"stopped": True}, {"stopped": True, "setback": "VolumeUnavailable"}],
    ids=["crashes", "halts along", "loses the volume"],
)
@pytest.mark.parametrize(
    "ending",
    [{"reason": "Unknown"}, {"stopped": True, "setback": "NodeRestarted", "fenced": "its host shut down or restarted"}],
    ids=["power cut", "reboot"],
)
def test_a_restart_is_named_although_the_peer_ends_first(life, peer, ending):
    life.end(0, 143, **peer)
    life.end(1, 255, **ending)
    reason, message = outcome(life)
    assert reason == "NodeRestarted"
    assert message.startswith("Task worker-1 was interrupted: its host node ")


@pytest.mark.parametrize("reason", ["UnexpectedAdmissionError", "Terminated"])
def test_a_running_pod_that_its_kubelet_ends_or_does_not_take_back_tells_of_a_restart(life, reason):
    pod(life, 1)["status"] |= {"phase": "Failed", "reason": reason}
    life.reconcile()
    assert outcome(life)[0] == "NodeRestarted"


def test_a_child_that_the_program_outlived_is_not_why_it_failed():
    life = Life(role())
    life.end(0, 1, reason="OOMKilled", outOfMemory=False)
    assert (life.remove_pods(), life.status["reason"]) == ("Failed", "Error")

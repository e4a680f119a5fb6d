"""The job's phases and attempts."""

import json

import pytest

from jobkit.cli import display
from jobkit_platform.scheduler.lifecycle.demands import longest_stay
from jobkit_platform.scheduler.lifecycle.size_limits import MAX_JOB_BYTES, why_too_big
from tests.support import role
from tests.unit.platform.scheduler.life import Life


@pytest.fixture
def life():
    life = Life()
    assert life.run_all() == "Running"
    return life


def test_it_is_not_running_while_a_task_is_pending():
    life = Life()
    life.container(0, {"running": {}})
    assert life.reconcile() == "Starting"


@pytest.mark.parametrize("code", [0, 1, 143])
def test_an_exit_on_the_signal_is_a_halt_whatever_its_code(life, code):
    assert life.reconcile(100, suspend=True) == "Halting"
    life.end(0, code, stopped=True, checkpointTime=float(life.now))
    assert life.end(1, code, stopped=True) == "Halting"
    assert life.remove_pods() == "Halted"
    assert "warnings" not in life.status
    assert life.status["gpuSeconds"] == 800
    assert [entry["phase"] for entry in life.status["history"]] == [
        "Queued",
        "Starting",
        "Running",
        "Halting",
        "Halted",
    ]


def test_a_job_that_finished_before_the_signal_came_has_succeeded(life):
    life.reconcile(suspend=True)
    life.end(0)
    life.end(1)
    assert life.remove_pods() == "Succeeded"
    assert life.reconcile(suspend=False) == "Succeeded"


def test_one_finished_task_does_not_make_a_halted_job_a_success(life):
    life.reconcile(suspend=True)
    life.end(0)
    life.end(1, stopped=True)
    assert life.remove_pods() == "Halted"


def test_a_quick_resume_waits_for_the_old_pods(life):
    life.reconcile(suspend=True)
    assert life.reconcile(suspend=False) == "Halting"
    life.end(0, stopped=True)
    life.end(1, stopped=True)
    assert life.status["attempt"] == 1
    assert (life.remove_pods(), life.status["attempt"]) == ("Starting", 2)
    assert [entry["phase"] for entry in life.status["history"]][-3:] == ["Halted", "Queued", "Starting"]


def test_a_halt_warns_of_a_grace_time_that_ran_out_and_of_no_checkpoint(life):
    life.reconcile(suspend=True)
    life.end(0, 137, stopped=True, graceExpired=True)
    life.end(1, stopped=True)
    life.remove_pods()
    assert [warning["reason"] for warning in life.status["warnings"]] == ["GraceExpired", "NoCheckpoint"]


def test_kill_overrides_a_halt(life):
    life.reconcile(suspend=True)
    life.reconcile(kill=True)
    life.end(0, 137, stopped=True)
    life.end(1, 137, stopped=True)
    assert life.remove_pods() == "Killed"


def test_a_failure_uses_the_retries_and_can_then_be_rerun():
    life = Life(role(), maxRetries=1)
    life.end(0, 1)
    assert (life.remove_pods(), life.status["retries"]) == ("Starting", 1)
    life.end(0, 137, "OOMKilled", lastLines="allocating")
    assert life.remove_pods() == "Failed"
    assert life.status["message"] == "Task worker-0 ran out of memory."
    assert life.status["tasks"][0]["lastLines"] == "allocating"
    assert (life.reconcile(rerun=1), life.status["attempt"], life.status["retries"]) == ("Starting", 3, 0)


def test_an_eviction_halts_the_gang_and_costs_no_retry(life):
    life.container(1, {"running": {}}, deletionTimestamp="now")
    assert life.reconcile() == "Halting"
    life.end(0, 1)
    life.end(1, stopped=True)
    assert (life.remove_pods(), life.status["attempt"], life.status["retries"]) == ("Starting", 2, 0)


def test_a_lost_host_is_recorded_so_that_the_next_attempt_waits_out_its_lease(life):
    life.lost = frozenset({"node"})
    assert life.reconcile() == "Halting"
    life.lost = frozenset()
    assert life.remove_pods() == "Starting"
    assert (life.status["lostAttempts"], life.status["retries"]) == ([1], 0)


def test_helpers_are_stopped_when_the_awaited_roles_finish():
    life = Life(role("ps", awaited=False), role())
    life.run_all()
    life.end(1)
    assert life.status["stopping"]["outcome"] == "Succeeded"
    life.end(0, 143, stopped=True)
    assert life.remove_pods() == "Succeeded"


def test_thresholds_end_a_job_early_or_let_tasks_fail():
    life = Life(role(replicas=3, minSucceeded=1, maxFailed=1))
    life.run_all()
    assert life.end(0, 1) == "Running"
    assert "stopping" not in life.status
    life.end(1)
    assert life.status["stopping"]["outcome"] == "Succeeded"


def test_one_task_restarts_in_place_up_to_its_limit():
    life = Life(role(replicas=2, restartPolicy="OnFailure", maxRestarts=1))
    life.run_all()
    assert life.end(0, 1) == "Starting"
    assert [(task["state"], task.get("restarts")) for task in life.status["tasks"]] == [
        ("Pending", 1),
        ("Running", None),
    ]
    life.end(0, 1)
    assert life.status["stopping"]["outcome"] == "Failed"


def test_the_first_task_can_decide_for_the_job():
    life = Life(role(replicas=3, succeedWithFirst=True))
    life.end(1)
    assert "stopping" not in life.status
    life.end(0)
    assert life.status["stopping"]["outcome"] == "Succeeded"

    life = Life(role(replicas=3, maxFailed=3, failWithFirst=True))
    life.end(1, 1)
    assert "stopping" not in life.status
    life.end(0, 1)
    assert life.status["stopping"]["task"] == "worker-0"


@pytest.mark.parametrize("ending", ["the time", "the last task", "a halt"])
def test_other_tasks_may_linger_after_a_success_that_nothing_takes_back(ending):
    life = Life(role(replicas=3, succeedWithFirst=True, restartPolicy="OnFailure"), lingerSeconds=30)
    life.run_all()
    life.end(0)
    life.end(1, 1)
    life.reconcile(29)
    assert [task["state"] for task in life.status["tasks"]] == ["Succeeded", "Failed", "Running"]
    assert "stopping" not in life.status
    if ending == "the last task":
        life.end(2)
    life.reconcile(int(ending == "the time"), suspend=ending == "a halt")
    assert life.status["stopping"]["outcome"] == "Succeeded"


def test_on_signal_restarts_a_killed_task_but_not_a_failed_one():
    life = Life(role(restartPolicy="OnSignal"))
    life.end(0, 137)
    assert life.status["tasks"][0]["restarts"] == 1
    life.end(0, 127)
    assert life.remove_pods() == "Failed"


def test_restarts_can_be_counted_over_all_tasks():
    life = Life(role(replicas=3, restartPolicy="OnFailure"), maxTotalRestarts=2)
    life.end(0, 1)
    life.end(1, 1)
    assert "stopping" not in life.status
    life.end(2, 1)
    assert life.status["stopping"]["task"] == "worker-2"


def test_a_service_never_ends():
    life = Life(role(restartPolicy="Always"))
    for code in (0, 1, 0, 1):
        assert life.end(0, code) == "Starting"
    assert (life.status["attempt"], life.status["tasks"][0]["restarts"]) == (1, 4)


def test_the_time_limit_counts_time_on_hardware_only():
    life = Life(role(), timeLimitSeconds=100)
    life.reconcile(60, suspend=True)
    assert life.reconcile(1000, suspend=False) == "Starting"
    assert life.reconcile(39) == "Starting"
    assert (life.reconcile(1), life.status["reason"]) == ("Failed", "TimeLimit")


@pytest.mark.parametrize(
    ("elapsed", "asked", "granted"),
    [(10, 120, 120), (10, 86400, 150), (100, 86400, 60), (500, 60, 60), (10, 5, 5)],
)
def test_a_raised_grace_time_cannot_outlast_the_end_that_the_queue_was_promised(elapsed, asked, granted):
    life = Life(role(), timeLimitSeconds=100)
    life.run_all()
    life.reconcile(haltGraceSeconds=asked)
    assert longest_stay(life.job, life.job.status) == 100 + min(asked, 60)
    life.reconcile(elapsed, suspend=True)
    life.reconcile(20)
    assert life.grace == granted


DENIED = "pull access denied, repository does not exist or may require authorization"


def test_a_first_pull_that_lacked_its_login_does_not_fail_the_job():
    life = Life(role())
    life.container(0, {"waiting": {"reason": "ErrImagePull", "message": DENIED}})
    life.reconcile()
    life.reconcile(30)
    life.run_all()
    assert (life.reconcile(600), life.status["attempt"]) == ("Running", 1)


@pytest.mark.parametrize(
    ("message", "seconds"), [("trainer:1: not found", 0), (DENIED, 45), ("connection refused", 600)]
)
def test_a_failing_pull_is_shown_and_does_not_hold_hardware_for_ever(message, seconds):
    life = Life(role())
    life.container(0, {"waiting": {"reason": "ErrImagePull", "message": message}})
    if seconds:
        assert life.reconcile(700) == "Starting", "the time before the first error does not count"
        assert (life.reconcile(seconds - 1), life.status["reason"]) == ("Starting", "ImagePull")
    life.reconcile(1)
    assert (life.remove_pods(), life.status["reason"]) == ("Failed", "ImagePull")
    assert message in life.status["message"]


def test_the_time_of_an_init_container_does_not_count_towards_a_start_timeout():
    life = Life(role())
    life.container(0, {"waiting": {"reason": "PodInitializing"}})
    (pod,) = life.pods.values()
    pod["status"]["initContainerStatuses"] = [{"state": {"running": {}}}]
    life.reconcile()
    pod["status"]["initContainerStatuses"] = [{"state": {"terminated": {}}}]
    life.reconcile(4000)
    life.reconcile(3599)
    assert "stopping" not in life.status
    life.reconcile(1)
    assert life.status["stopping"]["reason"] == "StartTimeout"


def test_a_gang_does_not_wait_for_a_member_that_could_not_start_whatever_failures_it_allows():
    life = Life(role(replicas=3, maxFailed=1))
    life.run_all()
    life.container(2, {"waiting": {"reason": "ErrImagePull", "message": "not found"}})
    life.reconcile()
    assert life.status["stopping"]["outcome"] == "Failed"


def signal_after(life, seconds):
    life.run_all()
    life.reconcile(seconds)
    life.end(0, 143, stopped=True, signalled=True)
    life.remove_pods()
    return life.reconcile(600)


def test_a_job_whose_probe_always_fails_fails_and_a_resume_counts_anew():
    life = Life(role())
    assert [signal_after(life, 30) for _ in range(5)] == ["Starting"] * 4 + ["Failed"]
    assert (life.status["reason"], "probe" in life.status["message"]) == ("Signalled", True)
    life.reconcile(rerun=1)
    assert signal_after(life, 30) == "Starting"


def test_a_long_job_outlives_any_number_of_orderly_reboots():
    life = Life(role())
    assert {signal_after(life, 86400) for _ in range(8)} == {"Starting"}


@pytest.mark.parametrize(
    ("setback", "other_runs", "outcome"),
    [
        ("VolumeUnavailable", True, None),
        ("VolumeUnavailable", False, "Queued"),
        ("Superseded", True, "Queued"),
        ("Killed", True, "Killed"),
    ],
)
def test_a_task_outside_a_gang_ends_the_attempt_only_if_it_must_or_nothing_is_lost(setback, other_runs, outcome):
    life = Life(role(replicas=2, gang=False))
    if other_runs:
        life.run_all()
    life.end(0, 143, stopped=True, setback=setback)
    assert life.status.get("stopping", {}).get("outcome") == outcome


@pytest.mark.parametrize(
    ("seconds", "spec"), [(86400, {}), (1, {"serving": {"version": 1, "model": "m", "public": False, "replicas": 1}})]
)
def test_a_service_that_has_worked_outlives_being_turned_away(seconds, spec):
    life = Life(role(gang=False, restartPolicy="Always"), **spec)
    for _ in range(8):
        life.run_all()
        (pod,) = life.pods.values()
        pod["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
        assert life.reconcile(seconds) == "Running"
        pod["status"] = {"phase": "Failed", "reason": "UnexpectedAdmissionError"}
        life.reconcile()
        life.remove_pods()
        assert life.reconcile(600) == "Starting"


def test_a_tag_is_pinned_to_what_was_first_pulled(life):
    life.container(0, {"running": {}}, image_id="trainer@sha256:1")
    life.container(1, {"running": {}}, image_id="trainer@sha256:2")
    life.reconcile()
    assert life.status["images"]["worker"]["image"] == "trainer@sha256:1"


@pytest.mark.parametrize("message", ["[]", "null", '{"checkpointTime": 1e308, "lastLines": 5}', "{" * 2000])
def test_a_report_that_a_program_overwrote_does_no_harm(message):
    life = Life(role())
    life.container(0, {"terminated": {"exitCode": 2, "message": message}})
    life.reconcile()
    assert life.remove_pods() == "Failed"


def test_peers_that_crash_with_a_dead_host_do_not_fail_the_job(life):
    life.end(0, 1)
    assert life.status["stopping"]["outcome"] == "Failed"
    life.lost = frozenset({"node"})
    life.reconcile()
    life.lost = frozenset()
    assert (life.remove_pods(), life.status["attempt"], life.status["retries"]) == ("Starting", 2, 0)


def test_a_pod_that_its_node_turns_away_is_placed_again_a_few_times():
    life = Life(role())
    while life.status["phase"] == "Starting":
        life.container(0, {})
        next(iter(life.pods.values()))["status"].update(phase="Failed", reason="Unexpected", message="no healthy GPU")
        life.reconcile()
        assert life.remove_pods() != "Starting"
        life.reconcile(100)
    assert (life.status["phase"], life.status["attempt"]) == ("Failed", 5)
    assert "no healthy GPU" in life.status["message"]


def test_a_pod_that_never_starts_gives_up_its_hardware_and_is_tried_for_as_long_as_it_takes():
    life = Life(role())
    for _ in range(8):
        life.container(0, {"waiting": {"reason": "ContainerCreating"}})
        life.reconcile(3599)
        assert "stopping" not in life.status
        life.reconcile(1)
        assert (life.remove_pods(), life.status["reason"]) == ("Queued", "StartTimeout")
        assert life.reconcile(600) == "Starting"
    assert (life.run_all(), life.status.get("retries", 0)) == ("Running", 0)


@pytest.mark.parametrize(("pod", "last"), [({}, "Starting"), ({"dnsPolicy": "Default"}, "Failed")])
def test_a_gang_outlasts_an_outage_of_dns_unless_it_has_chosen_another_dns(pod, last):
    life, phases = Life(role(pod=pod)), []
    for _ in range(5):
        life.end(0, 1, ran=False, stopped=True, setback="DnsUnavailable", fenced="worker-1 has not resolved")
        life.remove_pods()
        phases.append(life.reconcile(600))
    assert phases == ["Starting"] * 4 + [last]


def test_a_pod_that_may_wait_for_a_config_map_of_its_own_fails():
    life = Life(role(pod={"volumes": [{"name": "settings", "configMap": {"name": "misspelt"}}]}))
    life.container(0, {"waiting": {"reason": "ContainerCreating"}})
    life.reconcile(3599)
    assert "stopping" not in life.status
    life.reconcile(1)
    assert (life.remove_pods(), life.status["reason"]) == ("Failed", "StartTimeout")


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ({"reason": "Unknown"}, "NodeRestarted"),
        ({"stopped": True, "setback": "VolumeUnavailable"}, "VolumeUnavailable"),
    ],
)
def test_a_peers_crash_costs_no_retry_if_the_other_task_turns_out_to_have_been_struck(life, ending, reason):
    life.end(0, 1)
    life.end(1, 255, **ending)
    assert life.remove_pods() != "Failed"
    assert (life.status["retries"], life.status["attempts"][0]["reason"]) == (0, reason)


def test_a_pod_that_kubernetes_gives_up_may_still_be_running(life):
    life.container(0, {"running": {}}, deletionTimestamp="now")
    next(iter(life.pods.values()))["status"]["phase"] = "Failed"
    life.reconcile()
    assert life.status["lostAttempts"] == [1]


def test_a_job_waits_as_long_as_its_registry_is_down_and_frees_its_hardware_meanwhile():
    life = Life()
    life.status["images"]["worker"]["image"] = "trainer@sha256:0"
    for attempt in range(1, 10):
        assert (life.status["phase"], life.status["attempt"]) == ("Starting", attempt)
        life.container(0, {"waiting": {"reason": "ErrImagePull", "message": "dial tcp: connection refused"}})
        life.reconcile()
        life.reconcile(600)
        assert (life.remove_pods(), life.status["reason"]) == ("Queued", "RegistryUnavailable")
        life.reconcile(15 * attempt)


def test_the_largest_job_fits_in_etcd_when_all_its_tasks_fail_at_length():
    life = Life(role(replicas=4096))
    for place in range(4096):
        life.container(place, {"waiting": {"reason": "CreateContainerError", "message": "x" * 5000}})
        life.status["tasks"][place]["node"] = "gpu-server-0123.rack-45.example.org"
    life.reconcile(600)
    assert (life.remove_pods(), why_too_big(life.job)) == ("Failed", None)
    assert len(json.dumps(life.resource, separators=(",", ":"))) < MAX_JOB_BYTES
    assert "could not start: xxx" in life.status["message"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_crash_in_a_halt_is_told_and_a_peer_cannot_pass_its_file_off_as_a_checkpoint(life, order):
    life.reconcile(suspend=True)
    crashed = {"crash": "exited with code 1", "unfinished": "checkpoints/2.pt", "lastLines": "OSError: too large"}
    reports = [
        {"checkpoint": "checkpoints/2.pt", "checkpointTime": float(life.now)},
        {"checkpoint": "checkpoints/1.pt", "checkpointTime": life.now - 600.0, **crashed},
    ]
    for place in order:
        life.end(place, place, stopped=True, **reports[place])
    assert life.remove_pods() == "Halted"
    failed, unfinished = (warning["message"] for warning in life.status["warnings"])
    assert failed.startswith("Task worker-1 exited with code 1 while it was stopping")
    assert "writing checkpoints/2.pt" in unfinished and "newest checkpoint is checkpoints/1.pt" in unfinished
    assert display.checkpoint(life.job) is None
    assert display.last_lines(life.job) == "Last lines of worker-1:\n  OSError: too large"


def test_a_whole_container_that_runs_out_of_memory_in_a_halt_did_not_run_out_of_time(life):
    life.reconcile(suspend=True)
    life.end(0, 137, "OOMKilled", stopped=True, graceExpired=True, checkpointTime=float(life.now))
    life.end(1, 0, stopped=True)
    life.remove_pods()
    assert ["ran out of memory" in warning["message"] for warning in life.status["warnings"]] == [True]

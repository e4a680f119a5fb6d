import json

import pytest

from jobkit.errors import Conflict, InvalidJob, NotFound
from jobkit.formats import changed
from jobkit.model import ARRAY_LABEL, jobs_path
from jobkit.model.submission import Submission
from jobkit_platform.scheduler.lifecycle.elements import MAX_IN_LINE
from tests.api.control_plane import NAMESPACE
from tests.support import eventually, refusal, role, training_job

SWEEP = {"indexes": "0-3", "names": ["lr", "bs"], "grid": [["1e-3", "$(HOME)"], ["8", "16"]], "atOnce": 2}


@pytest.fixture
def counts(client):
    def counts(name, **wanted):
        eventually(lambda: (job := client.get(name)).up_to_date and job.status.array.counts == wanted, str(wanted), 60)
        return client.get(name)

    return counts


def elements(plane):
    found = plane.api.call("GET", jobs_path(NAMESPACE), labelSelector=ARRAY_LABEL)["items"]
    return sorted(job["spec"]["element"]["index"] for job in found)


def variables(pod):
    return {it["name"]: it.get("value") for it in pod["spec"]["containers"][0]["env"]}


def run_to_its_end(plane, name, code=0, **report):
    (pod,) = plane.start_pods(name, 1)
    plane.end_pods(name, code, **report)
    return variables(pod)


def test_a_sweep_runs_two_at_a_time_fails_as_a_whole_and_repeats_only_what_failed(plane, submit, counts, jobkit):
    array = submit("sweep", array=SWEEP)
    submit("next", after=["sweep"])
    counts("sweep", Starting=2, Queued=2)
    assert elements(plane) == [0, 1]
    assert "(2 queued, 2 starting)" in jobkit("ls", "sweep").stdout
    assert len(jobkit("ls").stdout.splitlines()) == 3
    seen = [run_to_its_end(plane, f"sweep--{index}", int(index == 2), lastLines="it broke") for index in range(4)]
    assert [(it["JOBKIT_ARRAY_INDEX"], it["JOBKIT_SWEEP_LR"], it["JOBKIT_SWEEP_BS"]) for it in seen] == [
        *(("0", "1e-3", "8"), ("1", "1e-3", "16"), ("2", "$$(HOME)", "8"), ("3", "$$(HOME)", "16"))
    ]
    assert seen[2]["JOBKIT_CHECKPOINT_DIR"] == f"/jobkit/{array.folder}/elements/2/checkpoints"
    assert seen[2]["JOBKIT_OUTPUT_DIR"] == f"/jobkit/{array.folder}/output/2"
    failed = jobkit("wait", "sweep", check=False)
    assert (failed.returncode, "These did not succeed: 2." in failed.stdout) == (1, True)
    assert "Last lines of sweep.2's worker-0:\n  it broke" in failed.stderr
    assert jobkit("wait", "sweep.0-1,3").returncode == 0
    eventually(lambda: elements(plane) == [])
    table = [line.split() for line in jobkit("status", "sweep").stdout.split("\n\n")[1].splitlines()]
    assert table[:2] == [["ELEMENT", "lr", "bs", "PHASE", "ATTEMPT"], ["0", "1e-3", "8", "Succeeded", "1"]]
    assert " ".join(table[3]) == "2 $(HOME) 8 Failed 1 Task worker-0 exited with code 1."
    assert "it broke" in jobkit("status", "sweep.2").stdout

    jobkit("resume", "sweep")
    assert run_to_its_end(plane, "sweep--2")["JOBKIT_ATTEMPT"] == "2"
    jobkit("wait", "sweep")
    rows = json.loads(jobkit("status", "sweep", "-o", "json").stdout)["elements"]
    assert [row["attempts"] for row in rows] == [1, 1, 2, 1]
    jobkit("resume", "next")
    assert run_to_its_end(plane, "next")["JOBKIT_INPUT_SWEEP"] == f"/jobkit/{array.folder}/output"


def test_a_halted_array_keeps_each_elements_past_and_goes_on_with_changes(plane, client, submit, counts, reaches):
    submit("sweep", array=SWEEP, maxRetries=1)
    run_to_its_end(plane, "sweep--0", 1)
    eventually(lambda: client.get("sweep.0").status.attempt == 2)
    for index in (0, 1):
        plane.start_pods(f"sweep--{index}", 1)
    counts("sweep", Running=2, Queued=2)
    client.halt("sweep", wait=False)
    counts("sweep", Halting=2, Halted=2)
    for index in (0, 1):
        plane.end_pods(f"sweep--{index}", 143, stopped=True, graceExpired=True)
    assert client.halt("sweep").phase == "Halted"
    eventually(lambda: elements(plane) == [])
    assert [warning.reason for warning in client.get("sweep.1").status.warnings][:1] == ["GraceExpired"]

    client.resume("sweep.0", changed(client.get("sweep"), env={"MENDED": "yes"}))
    seen = run_to_its_end(plane, "sweep--0", 1)
    assert (seen["JOBKIT_ATTEMPT"], seen["MENDED"]) == ("3", "yes")
    assert counts("sweep", Failed=1, Halted=3).phase == "Halted"  # Its one retry was used before the halt.
    client.resume("sweep")
    counts("sweep", Starting=2, Queued=2)


def test_some_elements_are_halted_killed_and_removed_while_the_others_run(plane, client, submit, counts, jobkit):
    submit("sweep", array={"indexes": "0-4", "atOnce": 1})
    assert "sweep.1-2 is Halted. Elements: 2 halted." in jobkit("halt", "sweep.1,2").stdout
    assert "sweep.3 is Killed" in jobkit("kill", "sweep.3").stdout
    plane.start_pods("sweep--0", 1)
    counts("sweep", Running=1, Halted=2, Killed=1, Queued=1)
    assert "sweep.0 is Running. Halt or kill it first" in refusal(jobkit("rm", "sweep.0", check=False))
    assert "has no element 7. It has 0-4" in refusal(jobkit("halt", "sweep.7", check=False))
    with pytest.raises(Conflict, match="its array decides this"):
        client.set_priority("sweep.0", 5)
    client.set_priority("sweep", 5)
    eventually(lambda: client.get("sweep.0").spec.priority == 5)
    plane.end_pods("sweep--0")
    run_to_its_end(plane, "sweep--4")
    assert counts("sweep", Succeeded=2, Halted=2, Killed=1).phase == "Halted"
    jobkit("resume", "sweep.1")
    run_to_its_end(plane, "sweep--1")
    jobkit("rm", "sweep.2")
    assert "jobkit rm sweep.3" in jobkit("wait", "sweep", check=False).stderr
    jobkit("rm", "sweep.3")
    assert counts("sweep", Succeeded=3).phase == "Succeeded"


def test_a_large_array_has_few_jobs_and_a_colleague_goes_before_the_rest(plane, client, guest, submit, counts):
    submit("many", role(gpus=4), array={"indexes": "0-9999"})
    counts("many", Starting=2, Queued=9998)
    eventually(lambda: elements(plane) == list(range(2 + MAX_IN_LINE)))
    assert len(json.dumps(client.get("many").resource["status"])) < 3000
    guest.submit(Submission(training_job("colleague", role(gpus=4))))
    eventually(lambda: guest.get("colleague").status.queue)
    run_to_its_end(plane, "many--0")
    eventually(lambda: guest.get("colleague").phase == "Starting")
    client.kill("many", wait=False)
    assert counts("many", Succeeded=1, Killed=9999).phase == "Killed"


def test_nothing_runs_twice_when_the_scheduler_is_killed_between_elements(plane, client, submit, counts):
    submit("sweep", array={"indexes": "0-2", "atOnce": 1})
    for index in range(3):
        plane.start_pods(f"sweep--{index}", 1)
        plane.end_pods(f"sweep--{index}")
        plane.stop(plane.scheduler)
        plane.start_scheduler()
    assert [group.attempts for group in counts("sweep", Succeeded=3).status.array.groups] == [1]


def test_an_element_that_is_deleted_is_not_made_again_and_a_removed_array_leaves_none(plane, client, submit, counts):
    submit("sweep", role(gpus=4), array={"indexes": "0-2"})
    counts("sweep", Starting=2, Queued=1)
    plane.tool("kubectl", "delete", "trainingjob", "sweep--2")
    counts("sweep", Starting=2, Killed=1)
    plane.tool("kubectl", "delete", "trainingjob", "sweep")
    eventually(lambda: elements(plane) == [])


def test_another_users_job_cannot_pass_for_an_element(plane, guest, submit, counts):
    array = submit("sweep", array={"indexes": "0"}, suspend=True)
    forged = training_job("sweep--0", element={"array": "sweep", "folder": array.folder, "index": 0})
    forged["metadata"]["labels"] = {ARRAY_LABEL: array.uid}
    guest.submit(Submission(forged))
    run_to_its_end(plane, "sweep--0")
    guest.wait("sweep--0")
    counts("sweep", Halted=1)


def test_an_array_waits_for_the_job_before_it_and_its_elements_get_that_output(plane, submit, reaches):
    first = submit("first")
    submit("x" * 52, array={"indexes": "9999999"}, after=["first"])
    reaches("x" * 52, "WaitingForJobs")
    assert elements(plane) == []
    run_to_its_end(plane, "first")
    assert run_to_its_end(plane, "x" * 52 + "--9999999")["JOBKIT_INPUT_FIRST"] == f"/jobkit/{first.folder}/output"


@pytest.mark.parametrize("array", [{"indexes": "0-9999999"}, SWEEP | {"indexes": "0-4"}, SWEEP | {"names": ["lr"]}])
def test_an_impossible_array_from_kubectl_fails_and_says_why(submit, reaches, array):
    submit("bad", array=array)
    assert reaches("bad", "InvalidTemplate").phase == "Failed"


def test_an_arrays_values_cannot_change(client, submit):
    submit("sweep", array=SWEEP, suspend=True)
    with pytest.raises(InvalidJob, match="values cannot change"):
        client.change("sweep", lambda job: job.spec.array.grid[0].append("1"))
    submit("plain", suspend=True)
    with pytest.raises(NotFound, match="plain is no array"):
        client.halt("plain.0")


def test_an_idle_shell_stays_halted_until_it_is_resumed(plane, client, submit, reaches):
    submit("shell")
    run_to_its_end(plane, "shell", 143, stopped=True, setback="Idle", fenced="it was idle for 7200 s")
    assert reaches("shell", "Halted").status.message == "Halted, because it was idle for 7200 s."
    assert client.set_priority("shell", 1).is_at_rest
    client.resume("shell")
    assert reaches("shell", "Starting").status.attempt == 2

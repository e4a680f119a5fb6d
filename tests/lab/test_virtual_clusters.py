"""Two users in two virtual clusters: demo in vision, guest in nlp."""

import json
import re

import pytest

from tests.lab.shell import Lab

COUNT = """
import sys, time, jobkit_task
saved = jobkit_task.checkpoint_dir() / ("step-" + sys.argv[1])
step = int(saved.read_text()) if saved.exists() else 0
print("starting after step", step, flush=True)
last = step + 3 if step else 10**6  # the first attempt lasts until it is preempted
while step < last and not jobkit_task.should_stop():
    step += 1
    print("step", step, flush=True)
    time.sleep(0.1)
jobkit_task.atomic_save(saved.name, lambda path: path.write_text(str(step)))
print("saved step", step)
"""
CELLS = """
physicalCluster:
  cellTypes:
    NODE: {childCellType: SIMULATED, childCellNumber: 4, isNodeLevel: true}
  physicalCells:
    - {cellType: NODE, cellAddress: worker1}
    - {cellType: NODE, cellAddress: worker2, pinnedCellId: second}
virtualClusters:
  vision:
    pinnedCells: [{pinnedCellId: second}]
  nlp:
    virtualCells: [{cellType: NODE, cellNumber: 1}]
"""
EVERYTHING = ["--no-code", "--replicas", "2", "--gpus", "4"]


@pytest.fixture
def guest(lab):
    guest = Lab("guest")
    yield guest
    for job in guest.client.jobs():
        guest.client.remove(job.name, force=True, purge=True)


def scheduler_pods(lab):
    columns = "custom-columns=:.metadata.uid,:.status.containerStatuses[*].restartCount"
    return lab.admin(
        "get", "pods", "-n", "jobkit-system", "-l", "app.kubernetes.io/name=jobkit-scheduler", "-o", columns
    )


def times_told(owner, job):
    """By the tasks themselves: a job's own end comes later, when its pods have been cleared away."""
    assert [attempt.reason for attempt in owner.client.wait(job).status.attempts] == ["Completed"]
    return [float(word) for word in re.findall(r"^\d+\.\d+$", owner.log(job), re.M)]


@pytest.mark.slow
def test_two_teams_share_the_lab(lab, guest, lab_cells):
    scheduler = scheduler_pods(lab)
    lab_cells(CELLS)
    program = ["sh", "-c", 'exec python -c "$0" "$JOBKIT_INDEX"', COUNT]
    borrower = guest.submit(*EVERYTHING, "--vc", "nlp", "--opportunistic", "--", *program)
    guest.once_it_says(borrower, "step 5\n", 2)

    owner = lab.submit("--no-code", "--vc", "vision", "--pinned-cell", "second", "--gpus", "1", "--", "true")
    assert [task.node for task in lab.client.wait(owner).status.tasks] == ["worker2"]
    status = guest.client.wait(borrower).status
    assert [attempt.reason for attempt in status.attempts] == ["Preempted", "Completed"]
    assert (status.phase, status.retries) == ("Succeeded", 0)
    for task in ("worker-0", "worker-1"):
        (saved,) = re.findall(r"saved step (\d+)", guest.log(borrower, task=task, attempt=1))
        assert int(saved) >= 5
        assert guest.log(borrower, task=task, attempt=2).startswith(
            f"starting after step {saved}\nstep {int(saved) + 1}"
        )

    # While one of two gangs that each need everything runs, the operator makes a mistake.
    wait = "echo up; until [ -e $JOBKIT_CHECKPOINT_DIR/go ]; do sleep 0.1; done; date +%s.%N"
    first = lab.submit(*EVERYTHING, "--vc", "vision", "--opportunistic", "--", "sh", "-c", wait)
    lab.once_it_says(first, "up", 2)
    second = guest.submit(*EVERYTHING, "--vc", "nlp", "--opportunistic", "--", "date", "+%s.%N")
    refused = lab_cells({"vision": "2 nodes", "nlp": "1 GPU"}, check=False)
    assert refused.returncode and "nlp asks for 1 GPU, but the other shares leave only 0" in " ".join(
        refused.stdout.split()
    )
    assert lab.client.sharing.overview()["layout"]["pins"] == {"second": "vision"}

    lab_cells({"vision": "1 node", "nlp": "3 GPUs"})
    shares = json.loads(lab.jobkit("vc", "ls", "-o", "json").stdout)["virtualClusters"]
    assert {share["name"]: share["granted"] for share in shares} == {"vision": 4, "nlp": 3, "default": 1}
    assert (lab.client.get(first).phase, guest.client.get(second).phase) == ("Running", "Queued")
    lab.jobkit("exec", first, "--", "sh", "-c", "touch $JOBKIT_CHECKPOINT_DIR/go")
    ends, starts = times_told(lab, first), times_told(guest, second)
    assert len(ends) == len(starts) == 2 and max(ends) < min(starts)
    assert guest.client.wait(guest.submit("--no-code", "--vc", "nlp", "--gpus", "3", "--", "true")).phase == "Succeeded"
    assert scheduler_pods(lab) == scheduler
    assert re.search(r"guest +nlp +\d", lab.jobkit("usage").stdout)

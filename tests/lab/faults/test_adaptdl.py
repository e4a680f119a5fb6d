"""An elastic job loses AdaptDL's scheduler, or its own host."""

import re
import time

import pytest

from tests.lab.faults.hosts import kill_program, powered_off
from tests.lab.operating import ELASTIC, ELASTIC_ROLES
from tests.support import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
PARTS = ("controller", "allocator", "supervisor")
SCHEDULER = ("--namespace=jobkit-system", "deployment/jobkit-adaptdl")
JOB = "kind: AdaptDLJob\nspec: {minReplicas: 2, maxReplicas: 2, template: {spec: {containers: [{name: main}]}}}"
TRAIN = """
import time, adaptdl.torch as adl
adl.init_process_group("gloo")
loader = adl.AdaptiveDataLoader(list(range(16)), batch_size=4)
for epoch in adl.remaining_epochs_until(100000):
    for batch in loader:
        time.sleep(0.2)
    print(f"epoch {epoch};")
"""
GATE = """
import os, time
print("at the gate")
while not os.path.exists("/adaptdl/share/open"):
    time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def elastic_lab(running_lab):
    running_lab.site(*ELASTIC, f"{ELASTIC_ROLES},registry", adaptdl_interval_seconds=15)
    yield
    running_lab.site(ELASTIC_ROLES)


def submit(lab, folder, program, *flags):
    (folder / "train.py").write_text(program)
    (folder / "adaptdljob.yaml").write_text(JOB)
    return lab.submit(folder, "--cpus", "0.5", *flags, "--", "python3", "train.py")


def epochs(lab, job, **selection):
    return list(map(int, re.findall(r"epoch (\d+);", lab.log(job, task="replica-0", follow=False, **selection))))


def trains_on(lab, job):
    lab.once_it_says(job, "epoch", len(epochs(lab, job)) + 5, task="replica-0")


def test_an_elastic_job_outlives_adaptdls_scheduler(elastic_lab, lab, dice, injected, tmp_path):
    def kill_each_part():
        for part in dice.sample(PARTS, len(PARTS)):
            time.sleep(dice.random())  # The moment is the input here.
            kill_program("adaptdl", dice, part)
            injected(f"AdaptDL's {part} killed")

    job = submit(lab, tmp_path, TRAIN)
    lab.once_it_says(job, "epoch", 2)
    kill_each_part()
    trains_on(lab, job)
    lab.client.halt(job, wait=False)
    kill_each_part()
    assert lab.client.wait(job, "Halted").phase == "Halted"
    assert lab.admin("get", "pods", "--all-namespaces", "--selector=adaptdl/job", "--output=name") == ""
    lab.jobkit("resume", job)
    kill_each_part()
    trains_on(lab, job)
    assert lab.client.get(job).phase == "Running"
    assert (done := epochs(lab, job)) == list(range(len(done)))


def test_an_elastic_job_that_starts_while_adaptdls_scheduler_is_away_waits_for_it(elastic_lab, lab, injected, tmp_path):
    job = submit(lab, tmp_path, GATE + TRAIN)
    lab.once_it_says(job, "at the gate", 2)
    lab.client.wait(job, "Running")
    lab.admin("scale", *SCHEDULER, "--replicas=0")
    try:
        its_pods = ("get", "pods", SCHEDULER[0], "--selector=app.kubernetes.io/name=jobkit-adaptdl", "--output=name")
        eventually(lambda: not lab.admin(*its_pods), "the scheduler to be gone", 120, pause=0.5)
        injected("AdaptDL's scheduler away at a start")
        lab.jobkit("exec", job, "--task", "replica-0", "--", "touch", "/adaptdl/share/open")
        lab.once_it_says(job, "waiting for AdaptDL's scheduler", 2)
    finally:
        lab.admin("scale", *SCHEDULER, "--replicas=1")
    trains_on(lab, job)
    assert lab.client.get(job).status.attempt == 1


def test_an_elastic_job_goes_on_from_its_last_save_when_its_host_returns(elastic_lab, lab, arena, injected, tmp_path):
    job = submit(lab, tmp_path, TRAIN, "--autosave", "1s")
    lab.once_it_says(job, "epoch", 10, task="replica-0")
    with powered_off(arena, "worker2"):
        injected("elastic worker reboots")
    lab.once_it_says(job, "starting at epoch", task="replica-0", attempt=2)
    after = eventually(lambda: epochs(lab, job, attempt=2), "an epoch", 120, pause=0.5)
    assert after[0] >= epochs(lab, job, attempt=1)[-1] - 3

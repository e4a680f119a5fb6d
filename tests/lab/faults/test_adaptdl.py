"""The parts of AdaptDL's scheduler are killed under an elastic job."""

import re
import time

import pytest

from tests.lab.faults.hosts import kill_program
from tests.lab.operating import ELASTIC, ELASTIC_ROLES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
PARTS = ("controller", "allocator", "supervisor")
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


@pytest.fixture(scope="module")
def elastic_lab(running_lab):
    running_lab.site(*ELASTIC, f"{ELASTIC_ROLES},registry", adaptdl_interval_seconds=15)
    yield
    running_lab.site(ELASTIC_ROLES)


def test_an_elastic_job_outlives_adaptdls_scheduler(elastic_lab, lab, dice, injected, tmp_path):
    def kill_each_part():
        for part in dice.sample(PARTS, len(PARTS)):
            time.sleep(dice.random())  # The moment is the input here.
            kill_program("adaptdl", dice, part)
            injected(f"AdaptDL's {part} killed")

    def epochs():
        return list(map(int, re.findall(r"epoch (\d+);", lab.log(job, task="replica-0", follow=False))))

    def trains_on():
        lab.once_it_says(job, "epoch", len(epochs()) + 5, task="replica-0")

    (tmp_path / "train.py").write_text(TRAIN)
    (tmp_path / "adaptdljob.yaml").write_text(JOB)
    job = lab.submit(tmp_path, "--cpus", "0.5", "--", "python3", "train.py")
    lab.once_it_says(job, "epoch", 2)
    kill_each_part()
    trains_on()
    lab.client.halt(job, wait=False)
    kill_each_part()
    assert lab.client.wait(job, "Halted").phase == "Halted"
    assert lab.admin("get", "pods", "--all-namespaces", "--selector=adaptdl/job", "--output=name") == ""
    lab.jobkit("resume", job)
    kill_each_part()
    trains_on()
    assert lab.client.get(job).phase == "Running"
    assert (done := epochs()) == list(range(len(done)))

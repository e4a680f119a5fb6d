"""Other systems' job files, run for real."""

import json
import re
import shutil
import sys
import zipfile

import pytest

from jobkit_ops.bundle.cache import built
from tests.support import PROJECT, run

PARAMETER_SERVER = PROJECT / "examples/parameter_server"
SMALL = ("--cpus", "0.5")
PINNED_CELLS = """
physicalCluster:
  cellTypes:
    NODE: {childCellType: SIMULATED, childCellNumber: 4, isNodeLevel: true}
  physicalCells:
    - {cellType: NODE, cellAddress: worker1}
    - {cellType: NODE, cellAddress: worker2, pinnedCellId: node-worker2}
virtualClusters:
  default:
    virtualCells: [{cellType: NODE, cellNumber: 1}]
    pinnedCells: [{pinnedCellId: node-worker2}]
"""


@pytest.fixture
def image(lab):
    return "--image", lab.client.cluster()["defaultImage"]


def succeeds(lab, job):
    result = lab.jobkit("wait", job, "--timeout", "8m", check=False)
    assert result.returncode == 0, f"{result.stdout}{result.stderr}{lab.jobkit('logs', job, check=False).stdout}"
    return {task.name: task.state for task in lab.client.get(job).status.tasks}


@pytest.mark.side_by_side
def test_a_tony_program_that_reads_a_misspelt_variable_is_pointed_out(lab):
    job = lab.submit("examples/tony_mistake", "-executes", "train.py", "-python_binary_path", "python", *SMALL)
    assert lab.jobkit("wait", job, check=False).returncode == 1
    shown = lab.jobkit("status", job).stdout
    assert "Task worker-0 exited with code 1" in shown
    assert "KeyError: 'CLUSTER_SEPC'" in shown.partition("Last lines of worker-0:")[2]


@pytest.mark.side_by_side
def test_an_openpai_job_has_its_ports_ssh_and_a_secret_that_shows_nowhere(lab, image):
    job = lab.submit("examples/openpai/job.yaml", *image, *SMALL)
    assert succeeds(lab, job) == {"file-server-0": "Stopped", "client-0": "Succeeded", "client-1": "Succeeded"}
    asked, answer, by_ssh = lab.log(job, task="client-1").splitlines()
    assert re.fullmatch(r"demo~Ask_The_Server asks http://[\d.]+:15002/\*\*\*", asked)
    assert answer == r"b'hello\n'"
    assert by_ssh.startswith("file_server on file-server-0 has Python 3")
    assert "GET /***" in lab.log(job, task="file-server")
    assert "open-sesame" not in lab.log(job) + lab.jobkit("status", job, "-o", "json").stdout


@pytest.mark.side_by_side
def test_ffdl_learners_find_their_data_their_code_and_each_other(lab, image, tmp_path):
    manifest = (PROJECT / "examples/ffdl/manifest.yml").read_text().partition("  command:")[0]
    peer = "$LEARNER_NAME_PREFIX-$((2 - LEARNER_ID)).$LEARNER_NAME_PREFIX"
    (tmp_path / "manifest.yml").write_text(f"{manifest}  command: ./run.sh && getent hosts {peer}")
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as code:
        code.writestr("run.sh", "#!/bin/sh\necho $LEARNER_ID $(cat $DATA_DIR/input) > $RESULT_DIR/$LEARNER_ID")
    (tmp_path / "input").write_text("saw the data")
    lab.jobkit("cp", tmp_path / "input", ":buckets/spirals/")
    job = lab.submit(tmp_path / "manifest.yml", tmp_path / "model.zip", "--replicas", "2", *image, *SMALL)
    succeeds(lab, job)
    training_id = lab.client.get(job).folder.removeprefix("jobs/")
    lab.jobkit("cp", f":buckets/spiral-models/{training_id}", tmp_path / "results")
    assert (tmp_path / "results/2").read_text() == "2 saw the data\n"
    assert f"{job}-1.{job}" in (tmp_path / "results/learner-1/training-log.txt").read_text()
    lab.jobkit("rm", ":buckets")


@pytest.mark.slow
def test_an_openpai_job_runs_on_its_pinned_node(lab, lab_cells, image):
    lab_cells(PINNED_CELLS)
    job = lab.submit("examples/openpai/pinned.yaml", *image, *SMALL, "--memory", "512Mi")
    succeeds(lab, job)
    assert [task.node for task in lab.client.get(job).status.tasks] == ["worker2", "worker2"]
    assert lab.log(job, task="task-1") == "default gave 1,0.5,512,0"


@pytest.mark.side_by_side
def test_a_pytorchjob_runs_under_torchrun(lab, image):
    job = lab.submit("examples/pytorchjob", *image)
    assert succeeds(lab, job) == {"master-0": "Succeeded", "worker-0": "Succeeded"}
    assert sorted(re.findall(r"rank (\d) of 4 found y = 3.00x \+ 1.00", lab.log(job))) == list("0123")


@pytest.mark.slow
def test_an_elastic_pytorchjob_runs_at_the_size_that_fits(lab, image, tmp_path):
    shutil.copy(PROJECT / "examples/pytorchjob/train.py", tmp_path)
    container = {"name": "pytorch", "command": ["torchrun", "train.py"], "resources": {"limits": {"nvidia.com/gpu": 3}}}
    elastic = {"minReplicas": 2, "maxReplicas": 5, "nProcPerNode": 1}
    elastic["rdzvConf"] = [{"key": "last_call_timeout", "value": 1}]
    workers = {"replicas": 5, "restartPolicy": "Never", "template": {"spec": {"containers": [container]}}}
    spec = {"elasticPolicy": elastic, "pytorchReplicaSpecs": {"Worker": workers}}
    (tmp_path / "job.json").write_text(
        json.dumps({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "spec": spec})
    )
    job = lab.submit(tmp_path / "job.json", "--code", "--name", "elastic", *image)
    assert succeeds(lab, job) == {"worker-0": "Succeeded", "worker-1": "Succeeded"}
    assert lab.log(job).count("of 2 found y = 3.00x + 1.00") == 2


@pytest.fixture(scope="session")
def venv_zip():
    maker = PARAMETER_SERVER / "make_venv.py"
    inputs = [maker.read_text(), (PARAMETER_SERVER / "requirements.txt").read_text()]
    return built("tensorflow-venv", inputs, lambda folder: run(sys.executable, maker, folder / "venv.zip")) / "venv.zip"


@pytest.fixture
def with_tensorflow(image, venv_zip):
    """The lab cannot pull TensorFlow's image, so its own gets the packages from the zip."""
    return *image, "--archive", f"venv={venv_zip}", "--env", "PYTHONPATH=venv/venv/lib/python3.11/site-packages"


def trained_together(lab, job):
    assert succeeds(lab, job) == {"ps-0": "Stopped", "worker-0": "Succeeded", "worker-1": "Succeeded"}
    print(lab.jobkit("logs", job).stdout)
    (accuracy,) = re.findall(r"accuracy ([\d.]+) after 600 steps", lab.log(job, task="worker-0"))
    assert float(accuracy) > 0.9
    assert "step 300 here" in lab.log(job, task="worker-1")


@pytest.mark.slow
def test_tensorflow_trains_as_a_tony_project_with_its_own_venv_sent_and_unpacked_once(lab, venv_zip):
    def submit(*words):
        return lab.run(PARAMETER_SERVER / "submit-tony.sh", *words, env={"VENV_ZIP": str(venv_zip)})

    job = submit().stdout.strip()
    trained_together(lab, job)
    assert lab.log(job).count("/venv/lib/python3.11/site-packages/tensorflow") >= 3
    assert lab.log(job).count("jobkit: unpacking") <= 1

    again = submit(*SMALL, "--", "venv/venv/bin/python", "-c", "import absl")
    assert "Uploading 0 of" in again.stderr
    succeeds(lab, again.stdout.strip())
    assert "jobkit: unpacking" not in lab.log(again.stdout.strip())


@pytest.mark.slow
def test_tensorflow_trains_as_a_tfjob(lab, with_tensorflow):
    trained_together(lab, lab.submit(PARAMETER_SERVER / "tfjob.yaml", "--code", *with_tensorflow))


@pytest.mark.slow
def test_an_ffdl_job_that_saves_every_thousand_steps_is_halted_and_resumed(lab, with_tensorflow):
    job = lab.submit("examples/ffdl", *with_tensorflow)
    lab.once_it_says(job, "saving at step 2000")
    halted = lab.jobkit("halt", job)
    assert "is Halted" in halted.stdout
    assert "The newest checkpoint" in halted.stderr and "warning" not in halted.stderr
    lab.jobkit("resume", job)
    succeeds(lab, job)
    print(lab.jobkit("logs", job).stdout)
    ((step, loss),) = re.findall(r"starting at step (\d+): loss (\S+)", lab.log(job, attempt=2))
    assert int(step) >= 1000
    assert f"saving at step {step}: loss {loss}" in lab.log(job, attempt=1)
    assert "finished at step 20000" in lab.log(job, attempt=2)
    lab.jobkit("rm", ":buckets")

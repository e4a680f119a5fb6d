"""Commands as they were typed, and going on with a job that has been changed."""

import pytest

from tests.lab.operating import PAUSE

GROWING = """
import pathlib
state = pathlib.Path("done")
for step in range(int(state.read_text()) if state.exists() else 0, 6):
    print("step", step)
    kept = bytearray(b"x") * (step * 2**25)
    del kept
    state.write_text(str(step + 1))
"""


@pytest.mark.side_by_side
def test_a_job_that_ran_out_of_memory_finishes_with_more_and_with_mended_code(lab, tmp_path):
    (tmp_path / "grow.py").write_text(GROWING)
    (tmp_path / "job.yaml").write_text(
        "memory: 128Mi\nenv: {PATH: '$PATH:/opt/tools'}\ncommand: |\n  python grow.py | cat\n  echo $PATH\n"
    )
    job = lab.submit(tmp_path)
    assert f"jobkit resume {job} --memory 256Mi" in lab.jobkit("wait", job, check=False).stderr
    assert lab.client.get(job).status.reason == "OutOfMemory"
    last_step = [line for line in lab.log(job).splitlines() if line.startswith("step")][-1]
    assert last_step != "step 0"

    wrong = lab.jobkit("resume", job, "--code", tmp_path.parent, check=False)
    assert (f"none of {job}'s files" in wrong.stderr, lab.client.get(job).phase) == (True, "Failed")
    (tmp_path / "grow.py").write_text(GROWING + "print('mended')")
    lab.jobkit("resume", job, "--memory", "256Mi", "--code", tmp_path)
    lab.jobkit("wait", job)
    first, *_, mended, path = lab.log(job, attempt=2).splitlines()
    assert (first, mended) == (last_step, "mended")
    assert path.startswith("/opt/conda/bin:") and path.endswith(":/opt/tools")

    copy = lab.submit("--from", job)
    lab.jobkit("wait", copy)
    assert lab.log(copy).startswith("step 0\n") and "mended" in lab.log(copy)


@pytest.mark.slow
def test_a_gpu_job_cannot_outgrow_its_share_and_its_neighbour_runs_on(lab_cells, lab):
    lab_cells(
        """
physicalCluster:
  skuTypes: {GPU: {gpu: 1, cpu: 1, memory: 256Mi}}
  cellTypes: {NODE: {childCellType: GPU, childCellNumber: 4, isNodeLevel: true}}
  physicalCells: [{cellType: NODE, cellAddress: worker1}]
virtualClusters:
  default: {virtualCells: [{cellType: NODE, cellNumber: 1}]}
"""
    )
    neighbour = lab.submit("--no-code", "--gpus", "2", "--", "echo up; sleep 10000")
    lab.once_it_says(neighbour, "up")
    hog = lab.submit("--no-code", "--gpus", "2", "--", "python", "-c", "bytearray(b'x') * 2**30")
    assert "Its limit was 512Mi" in lab.jobkit("wait", hog, check=False).stderr
    status = lab.client.get(neighbour).status
    assert (status.phase, status.attempt, status.tasks[0].node) == ("Running", 1, "worker1")


@pytest.mark.slow
def test_a_text_command_keeps_its_rules_in_an_image_without_bash(lab, tmp_path):
    (tmp_path / "setup.sh").write_text("export DATASET=digits\n")
    command = "source ./setup.sh\necho $DATASET\nfalse | true\necho finished"
    job = lab.submit(tmp_path, "--image", PAUSE, "--", command)
    assert lab.jobkit("wait", job, check=False).returncode == 1
    assert lab.log(job) == "digits"


@pytest.mark.slow
def test_mended_code_with_a_dockerfile_is_built_again(lab, tmp_path):
    (tmp_path / "Dockerfile").write_text(f'FROM {PAUSE}\nENTRYPOINT ["/busybox", "false"]\n')
    job = lab.submit(tmp_path)
    assert lab.jobkit("wait", job, check=False).returncode == 1
    (tmp_path / "Dockerfile").write_text(f'FROM {PAUSE}\nENTRYPOINT ["/busybox", "echo", "mended"]\n')
    lab.jobkit("resume", job, "--code", tmp_path)
    lab.jobkit("wait", job)
    assert lab.log(job, attempt=2) == "mended"


GREEDY_SAVE = """
import os, signal, time
folder = os.environ["JOBKIT_CHECKPOINT_DIR"]
open(folder + "/step-1.pt", "w").close()
def save(*_):
    print("half", file=open(folder + "/step-2.pt", "w"), flush=True)
    print("gathering the weights")
    bytearray(b"x") * 2**30
signal.signal(signal.SIGTERM, save)
print("up")
time.sleep(1000)
"""


@pytest.mark.slow
def test_a_halt_whose_save_runs_out_of_memory_says_so_and_what_a_resume_will_find(lab):
    job = lab.submit("--no-code", "--memory", "128Mi", "--", "python", "-c", GREEDY_SAVE)
    lab.once_it_says(job, "up")
    for told in (lab.jobkit("halt", job).stderr, lab.jobkit("status", job).stdout):
        assert "worker-0 ran out of memory while it was stopping" in told and "gathering the weights" in told
        assert "writing checkpoints/step-2.pt, which may be incomplete" in told
        assert "the newest checkpoint is checkpoints/step-1.pt" in told and "checkpoint was written" not in told

"""A halt as a pod gets it: the signal goes to the supervisor, and from there to a trainer behind its wrappers."""

import re
import shlex

import pytest

from tests.supervised import UNSHARE, Task
from tests.support import PROJECT, cannot_run, eventually, run
from tests.trainers.jobs import script


@pytest.mark.parametrize("launcher", [[], ["-m", "torch.distributed.run", "--standalone"]], ids=["python", "torchrun"])
def test_a_halted_fine_tune_saves_and_goes_on(python, tmp_path, launcher):
    if run(*UNSHARE, "true", check=False).returncode:
        cannot_run("this machine refuses user and pid namespaces")
    line = shlex.join(map(str, [python, *launcher, *script("finetune.py", use_cpu=False, bf16=True, max_steps=10**6)]))
    command = ["bash", "-ec", f"PYTHONPATH={PROJECT}/jobkit_task/boot:{PROJECT} {line} | cat"]
    variables = {"JOBKIT_AUTOSAVE_SECONDS": "600", "JOBKIT_CHECKPOINT_DIR": str(tmp_path / "job/checkpoints")}
    steps = []
    for attempt in (1, 2):
        task = Task(tmp_path, command, attempt=attempt, env=variables | {"CUDA_VISIBLE_DEVICES": "0"})
        try:
            eventually(lambda task=task: "rank 0: step" in task.log or task.process.poll(), "a step", 300)
            task.signal().exit_code()
        finally:
            task.process.kill()
        assert "halted and saved" in task.log and "warning: The PyTorch" not in task.log, task.log
        steps += map(int, re.findall(r"rank 0: step (\d+)", task.log))
    assert steps == list(range(1, len(steps) + 1))

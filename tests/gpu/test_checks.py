"""What preflight, the doctor and the supervisor make of a real GPU."""

import json
import os
import shlex
import sys

import pytest

from jobkit_ops.cluster.doctor import gpus
from jobkit_ops.cluster.doctor.gpu_results import Run, all_reduce_finding, sum_problems
from jobkit_ops.gpus import product_label
from jobkit_platform.supervisor import causes, cuda
from tests.support import run

CARD = """
import json, torch
it = torch.cuda.get_device_properties(0)
print(json.dumps([it.name, f"{it.major}.{it.minor}"]))
"""


def test_preflight_finds_the_card_that_pytorch_finds(python, tmp_path):
    (arguments := tmp_path / "arguments.json").write_text('{"ANSIBLE_MODULE_ARGS": {}}')
    found = json.loads(run(sys.executable, "plugins/modules/host_survey.py", arguments).stdout)["survey"]["gpus"]
    name, architecture = json.loads(run(python, "-c", CARD).stdout)
    assert name in found["products"] and architecture in found["architectures"]
    assert (found["count"], found["driver_error"]) == (len(found["products"]), "")
    assert f" {found['driver_version']} " in open("/proc/driver/nvidia/version").read()  # noqa: SIM115
    assert product_label([name]) == name.replace(" ", "-")


def test_the_doctors_sum_comes_out_right_and_names_the_card(new_job):
    result = Run(new_job(["-c", gpus.PROGRAM.read_text(), "sum", "cuda"]).finish().log)
    assert list(sum_problems("a", 1, result)) == []
    uuid = run("nvidia-smi", "--id=0", "--query-gpu=uuid", "--format=csv,noheader").stdout.strip()
    assert result.reports[0]["device"] == uuid


def test_the_doctors_all_reduce_names_its_network(new_job):
    line = shlex.join([*gpus.LAUNCHERS["all-reduce"], "python", "-c", gpus.PROGRAM.read_text(), "all-reduce", "cuda"])
    shape = "PET_NNODES=2 PET_NPROC_PER_NODE=1 PET_NODE_RANK=$RANK PET_MASTER_ADDR=$MASTER_ADDR"
    log = new_job(f"{shape} PET_MASTER_PORT=$MASTER_PORT {line}").finish(tasks=2, env={"NCCL_DEBUG": "INFO"}).log
    finding = all_reduce_finding({"a": 1, "b": 1}, Run(log), have_infiniband=False)
    assert finding.level == "ok"
    assert "among 2 GPUs" in finding.message and finding.message.endswith("over TCP.")


def test_a_python_that_can_use_the_card_gets_no_warning_but_would_with_an_old_driver(python, tmp_path):
    torch = run(python, "-c", "import torch; print(torch.__path__[0], end='')").stdout
    environment = {"PATH": str(python.parent), "PYTHONPATH": os.path.dirname(torch)}
    assert cuda.find_problem(environment) is None
    driver = run("nvidia-smi", "--id=0", "--query-gpu=driver_version", "--format=csv,noheader").stdout.strip()
    (version := tmp_path / "proc/driver/nvidia/version").parent.mkdir(parents=True)
    version.write_text(run("cat", "/proc/driver/nvidia/version").stdout.replace(driver, "440.33.01"))
    assert "The host has 440.33.01" in cuda.find_problem(environment, tmp_path)


@pytest.mark.parametrize("launcher", [[], ["-m", "torch.distributed.run", "--standalone", "--no-python", "python"]])
def test_a_program_that_wants_more_memory_than_the_card_has_is_told_so(new_job, launcher):
    attempt = new_job([*launcher, "-c", "import torch; torch.empty(1 << 40, device='cuda')"]).attempt()
    assert causes.find(attempt.log) == "GpuMemory"

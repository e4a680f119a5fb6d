"""The warning that a task cannot use its GPUs. The GPUs, the driver and the installs of PyTorch are simulated."""

import pytest

from jobkit_platform.supervisor import cuda
from tests import supervised
from tests.hardware import lay_out, seeing

SITE = "opt/conda/lib/python3.11/site-packages"
PYTHON = {"opt/conda/bin/python": ""}


def torch(built, site=SITE):
    return {f"{site}/torch/version.py": f"__all__ = ['__version__', 'cuda']\ncuda: Optional[str] = {built!r}\n"}


def driver(version):
    text = f"NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {version}  Release Build\nGCC version:  12.2.0"
    return {"proc/driver/nvidia/version": text}


@pytest.mark.parametrize(
    ("files", "variables", "said"),
    [
        (torch(None), {}, "built without CUDA"),
        ({f"{SITE}/torch/version.py": "cuda = None"}, {}, "built without CUDA"),
        (torch(None) | {f"{SITE}/tensorflow_cpu-2.20.0.dist-info/METADATA": ""}, {}, "built without CUDA"),
        (torch(None) | {f"{SITE}/jax_cuda12_plugin/a.py": ""}, {}, None),
        (torch("12.8"), {}, None),
        (torch("12.8") | driver("525.60.13"), {"CUDA_VERSION": "13.0.1"}, None),
        (
            torch("12.8") | driver("470.256.02"),
            {},
            "CUDA 12.8, which needs driver 525 or newer. The host has 470.256.02",
        ),
        (torch("13.0"), {}, "needs driver 580"),
        (torch("13.0") | {"usr/local/cuda/compat/lib.real/libcuda.so.580.65": ""}, {}, None),
        (torch(None) | torch("12.8", "packages"), {}, None),
        (torch("12.8") | torch(None, "packages"), {}, "packages is built without CUDA"),
        ({}, {}, None),
        ({}, {"CUDA_VERSION": "13.0.1"}, "This image is built for CUDA 13.0.1"),
    ],
)
def test_only_what_cannot_work_is_warned_of(tmp_path, files, variables, said):
    lay_out(tmp_path, PYTHON | driver("570.86.15") | files)
    paths = {"PATH": f"{tmp_path}/opt/conda/bin", "JOBKIT_PACKAGES": f"{tmp_path}/packages", "HOME": str(tmp_path)}
    problem = cuda.find_problem(paths | variables, tmp_path)
    assert said in problem if said else problem is None


@pytest.mark.parametrize("device", ["nvidia3", "nvidiactl"])
def test_a_task_with_a_gpu_says_so_before_its_program_and_runs_on(start, tmp_path, monkeypatch, device):
    root = lay_out(tmp_path / "host", torch(None, "packages") | {f"dev/{device}": ""})
    monkeypatch.setattr(supervised, "UNSHARE", [*supervised.UNSHARE, *seeing(root)])
    task = start("echo", "training", env={"JOBKIT_PACKAGES": f"{root}/packages"})
    assert task.exit_code() == 0
    warnings = [f"jobkit: warning: {file.read_text()}" for file in task.folder.glob(".gpu-warning-1")]
    assert task.log.splitlines() == [*warnings, "training"]
    assert bool(warnings) == (device == "nvidia3")

"""The supervisor as the bundle carries it: installed on a volume, and run by its own cut-down Python."""

import hashlib
import io
import json
import os
import re
import socket
import sys
import time
import venv
import zipfile
from pathlib import Path

import pytest
import urllib3

from jobkit_platform.files.volume import ServedVolume
from jobkit_platform.supervisor.python_hooks import FIRST_CHECK_SECONDS
from tests.supervised import locked_files
from tests.support import eventually, run


def upload_archive(volume, name, files, links=None):
    """Return the checksum of a code listing that holds only this archive."""

    def store(data):
        ServedVolume(volume).store_blob(checksum := hashlib.sha256(data).hexdigest(), [data])
        return checksum

    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
        for path, destination in (links or {}).items():
            (link := zipfile.ZipInfo(path)).external_attr = 0o120777 << 16
            archive.writestr(link, destination)
    return store(json.dumps({"files": {name: {"archive": store(data.getvalue())}}}).encode())


def test_a_task_gets_its_code_and_jobkit_task_and_saves_in_a_halt(start, runtime, tmp_path):
    code = upload_archive(tmp_path, ".", {"train.py": "import jobkit_task\n" + (tmp_path / "train.py").read_text()})
    task = start("sh", "-c", "python train.py | cat", runtime=runtime, code=code).once_it_says("training").signal()
    task.exit_code()
    assert "saved" in task.log
    assert task.report["checkpoint"] == "checkpoints/state"


def test_the_kernel_cannot_drop_the_supervisors_interpreter(start, runtime):
    """The usual limit of 8 MiB has no room for its libraries. tests/vms has hosts with no limit."""
    task = start("python", "train.py", runtime=runtime).once_it_says("training")
    (pid,) = Path(f"/proc/{task.process.pid}/task/{task.process.pid}/children").read_text().split()
    assert locked_files(Path(f"/proc/{pid}/smaps").read_text())["python"]


def test_a_halt_that_comes_while_the_supervisor_starts_is_not_lost(start, runtime):
    task = start("sleep", "600", runtime=runtime)

    def python_is_starting():
        children = Path(f"/proc/{task.process.pid}/task/{task.process.pid}/children").read_text().split()
        return children and re.match(
            rb"[^\0]*\0--library-path\0[^\0]*\0[^\0]*/python\0", Path(f"/proc/{children[0]}/cmdline").read_bytes()
        )

    eventually(python_is_starting, pause=0)
    assert task.signal().exit_code() == 143
    assert task.report["stopped"]


def test_a_program_starts_with_no_signal_blocked(start, runtime):
    start("grep", "SigBlk", "/proc/self/status", runtime=runtime).once_it_says("0" * 16)


def test_the_kubelets_probe_is_answered(start, runtime):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start("sh", "-c", "echo up; sleep 600", runtime=runtime, probePort=port).once_it_says("up")
    assert urllib3.request("GET", f"http://127.0.0.1:{port}/", retries=False).status == 200


def test_a_command_can_be_run_beside_a_task(runtime, tmp_path):
    settings = {"volume": str(tmp_path), "folder": "job", "task": "worker-0", "attempt": 1}
    variables = [f"JOBKIT_SUPERVISOR={json.dumps(settings)}", "JOBKIT_POD_IP=127.0.0.1"]
    script = [runtime / "bin/busybox", "sh", runtime / "supervisor/start.sh"]
    shown = run("env", *variables, *script, "enter", "printenv", "JOBKIT_LEASE").stdout
    assert shown.startswith(f"{tmp_path}/job/.leases/")


def test_the_runtime_holds_no_code_that_tasks_do_not_need(runtime):
    assert sorted(os.listdir(runtime / "python")) == ["jobkit_task", "jobkit_workbench"]
    assert {path.name for path in runtime.glob("jobkit_platform/[!_]*")} == {"common", "supervisor"}
    assert {path.name for path in runtime.glob("jobkit_platform/common/[!_]*")} == {"portable"}
    assert {path.name for path in runtime.glob("jobkit/**/[!_]*.py")} == {"frames.py", "slurm.py", "volume.py"}


# It stands for a program that has imported PyTorch.
WITH_TORCH = """
import mmap, sys, time
with open("libtorch_cpu.so", "w+b") as file:
    file.truncate(1)
    library = mmap.mmap(file.fileno(), 1)
print("hooked:", any(type(finder).__name__ == "Finder" for finder in sys.meta_path), flush=True)
time.sleep(600)
"""
AUTOSAVE = {"JOBKIT_AUTOSAVE_SECONDS": "600"}


def assert_no_warning(task):
    time.sleep(4 * FIRST_CHECK_SECONDS)
    task.signal().exit_code()
    assert "autosave is off" not in task.log


def test_an_unpacked_environment_loads_the_hooks_although_pythonpath_is_replaced(start, runtime, tmp_path):
    venv.create(made := tmp_path / "made", symlinks=True)
    files = {f"{path.relative_to(made)}/": "" for path in made.glob("lib/*/site-packages")}
    files["pyvenv.cfg"] = (made / "pyvenv.cfg").read_text()
    code = upload_archive(tmp_path, "venv", files, {"bin/python": os.path.realpath(sys.executable)})
    command = ["sh", "-c", 'PYTHONPATH=. venv/bin/python -c "$0"', WITH_TORCH]
    task = start(*command, runtime=runtime, code=code, env=AUTOSAVE).once_it_says("hooked")
    assert "hooked: True" in task.log
    assert_no_warning(task)


@pytest.mark.parametrize("python", ["PYTHONPATH=. python", "python -S"])
def test_a_python_that_has_pytorch_but_not_the_hooks_is_named_in_the_log(start, runtime, python):
    task = start("sh", "-c", f'{python} -c "$0"', WITH_TORCH, runtime=runtime, env=AUTOSAVE)
    task.once_it_says("hooked: False").once_it_says("jobkit: autosave is off").signal().exit_code()
    assert task.log.count("autosave is off") == 1


@pytest.mark.parametrize(("python", "seconds"), [("python", "600"), ("PYTHONPATH=. python", "0")])
def test_nothing_is_said_of_a_python_that_has_the_hooks_or_needs_none(start, runtime, python, seconds):
    task = start("sh", "-c", f'{python} -c "$0"', WITH_TORCH, runtime=runtime, env={"JOBKIT_AUTOSAVE_SECONDS": seconds})
    task.once_it_says("hooked")
    assert_no_warning(task)

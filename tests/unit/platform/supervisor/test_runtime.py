"""The supervisor as the bundle carries it: installed on a volume, and run by its own cut-down Python."""

import hashlib
import io
import json
import os
import tarfile
import zipfile

import pytest

from jobkit.model.volume import RUNTIMES
from jobkit_ops.bundle import layers, packages_source
from jobkit_platform.files.volume import ServedVolume
from tests.support import run


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    image, volume = tmp_path_factory.mktemp("image"), tmp_path_factory.mktemp("volume")
    with tarfile.open(packages_source.runtime_layer().archive) as layer:
        layer.extractall(image, filter="tar")
    layers.platform_code(image)
    ServedVolume(volume).install_runtime(image / layers.RUNTIME)
    return volume / RUNTIMES / "current"


def upload_archive(volume, name, files):
    """Return the checksum of a code listing that holds only this archive."""

    def store(data):
        ServedVolume(volume).store_blob(checksum := hashlib.sha256(data).hexdigest(), [data])
        return checksum

    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return store(json.dumps({"files": {name: {"archive": store(data.getvalue())}}}).encode())


def test_a_task_gets_its_code_and_jobkit_task_and_saves_in_a_halt(start, runtime, tmp_path):
    code = upload_archive(tmp_path, ".", {"train.py": "import jobkit_task\n" + (tmp_path / "train.py").read_text()})
    task = start("sh", "-c", "python train.py | cat", runtime=runtime, code=code).once_it_says("training").signal()
    task.exit_code()
    assert "saved" in task.log
    assert task.report["checkpoint"] == "checkpoints/state"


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
    assert {path.name for path in runtime.glob("jobkit/**/[!_]*.py")} == {"volume.py"}

import tarfile

import pytest

from jobkit.model.volume import RUNTIMES
from jobkit_ops.bundle import layers, packages_source
from jobkit_platform.files.volume import ServedVolume
from tests.supervised import TRAINER, UNSHARE, Task
from tests.support import cannot_run, run


@pytest.fixture
def start(tmp_path):
    if run(*UNSHARE, "true", check=False).returncode:
        cannot_run("this machine refuses user and pid namespaces")
    (tmp_path / "train.py").write_text(TRAINER)
    tasks = []

    def start(*command, **settings):
        tasks.append(Task(tmp_path, command, **settings))
        return tasks[-1]

    yield start
    for task in tasks:
        task.process.kill()
        task.process.wait()


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    image, volume = tmp_path_factory.mktemp("image"), tmp_path_factory.mktemp("volume")
    with tarfile.open(packages_source.runtime_layer().archive) as layer:
        layer.extractall(image, filter="tar")
    layers.platform_code(image)
    ServedVolume(volume).install_runtime(image / layers.RUNTIME)
    return volume / RUNTIMES / "current"

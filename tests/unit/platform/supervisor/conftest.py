import pytest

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

import os

import pytest

from jobkit.model.volume import SHARED_FILES
from jobkit.progress import Progress
from jobkit_platform.files.volume import ServedVolume
from jobkit_platform.supervisor import large_files
from jobkit_transfer import project

DATA = os.urandom(large_files.WORTH_SHARING_IN_AN_ARRAY_BYTES)
PROGRAM = """
import os, shutil, sqlite3, subprocess
assert all(map(os.path.islink, ["read.bin", "written.bin", "added.bin", "copied.bin"]))
assert not os.path.islink("train.py") and os.path.realpath("read.bin").endswith("/read.bin")
print(len(open("read.bin", "rb").read()), flush=True)
open("written.bin", "w").write("new")
open("by-another-name", "ab").write(b"more")
shutil.copy("train.py", "copied.bin")
subprocess.run(["sh", "-c", "echo new >read.bin"], check=True)
"""


@pytest.fixture
def element(start, runtime, tmp_path):
    """Runs the program as an array's element, with the shared files read-only as a pod has them."""
    (folder := tmp_path / "project").mkdir()
    for name in ("read", "written", "added", "copied"):
        (folder / f"{name}.bin").write_bytes(DATA)
    (folder / "by-another-name").symlink_to("added.bin")
    (folder / "train.py").write_text(PROGRAM)
    snapshot, volume = project.snapshot(folder, Progress()), ServedVolume(tmp_path)
    for checksum, file in snapshot.files.items():
        volume.store_blob(checksum, [file.read_bytes()])
    volume.store_blob(snapshot.checksum, [snapshot.listing])
    protected = f'mount --bind -o ro {tmp_path}/archives {tmp_path}/archives && exec "$@"'

    def element(*command, **settings):
        variables = {"JOBKIT_CHECKPOINT_DIR": str(tmp_path / "job/checkpoints")}
        (tmp_path / "archives").mkdir(exist_ok=True)
        settings |= {"code": snapshot.checksum, "swept": {"element": "0"}}
        return start("sh", "-c", protected, "sh", *command, runtime=runtime, env=variables, **settings)

    return element


def test_large_files_are_shared_and_a_write_changes_only_the_jobs_own(element, tmp_path):
    task = element("python", "train.py", shareFiles=True)
    assert task.exit_code() == 1
    code = tmp_path / "job/code"
    assert task.log.startswith(f"{len(DATA)}\n")
    assert (code / "written.bin").read_text() == "new"
    assert (code / "added.bin").read_bytes() == DATA + b"more"
    assert (code / "copied.bin").read_text() == PROGRAM
    assert task.report["cause"] == "SharedFile"
    shared = list(tmp_path.glob(f"{SHARED_FILES}/*/*"))
    assert len({file.stat().st_ino for file in shared}) == 1
    assert shared[0].read_bytes() == DATA


def test_a_job_can_ask_for_copies(element, tmp_path):
    assert element("sh", "-c", "echo new >read.bin", shareFiles=False).exit_code() == 0
    assert not (tmp_path / SHARED_FILES).exists()
